# Only namespaces labelled forge-client=true, such as your ingress's and Prometheus's, reach the API.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: forge-api
spec:
  podSelector:
    matchLabels: {app: forge, role: api}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {forge-client: "true"}
      ports:
        - {port: 8080}
---
# Nothing reaches a worker. It reaches DNS, Redis, an OTLP collector and public HTTPS.
# Add what your tools need, and your Redis's port if it is another.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: forge-worker
spec:
  podSelector:
    matchLabels: {app: forge, role: worker}
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 6379}
        - {port: 26379}
        - {port: 4318}
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, 169.254.0.0/16]
      ports:
        - {port: 443}
