from tests.channels.driver import Post, Target
from tests.support.webhook_receiver import SECRET, WebhookReceiver

OPEN = ("deferral.pending", "deferral.reminder")


class Driver(Target):
    name = "webhook"
    first, second = "channel:webhook:pager", "channel:webhook:leads"

    def __enter__(self):
        self.fake = WebhookReceiver().__enter__()
        self.env = {"PAGER_SECRET": SECRET}
        hooks = {
            name: {"url": f"{self.fake.url}/{name}", "secret_env": "PAGER_SECRET"}
            for name in ("pager", "leads")
        }
        self.config = {"chat": {"webhooks": hooks}}
        return self

    def __exit__(self, *exception):
        self.fake.__exit__(*exception)

    def events(self, task_id, target=None):
        path = "/" + (target or self.first).rpartition(":")[2]
        here = (event for event in self.fake.events if event["path"] == path)
        return [event for event in here if event["data"]["deferral"]["task_id"] == task_id]

    def posts(self, task_id, target=None):
        latest = {e["data"]["deferral"]["id"]: e for e in self.events(task_id, target)}
        return [
            Post(
                text=e["data"]["text"], is_open=e["data"]["deferral"]["status"] == "pending", raw=e
            )
            for e in latest.values()
        ]

    def reminders(self, task_id):
        events = self.events(task_id)
        return [e["data"]["summary"] for e in events if e["type"] == "deferral.reminder"]

    def violations(self):
        return self.fake.violations

    def set_outage(self, down):
        self.fake.down = down

    def throttle(self, seconds):
        self.fake.attempts = []
        self.fake.failures.append((429, {"Retry-After": seconds}))
        return self.fake.attempts
