apiVersion: apps/v1
kind: Deployment
metadata:
  name: forge-api
spec:
  replicas: 2
  selector:
    matchLabels: {app: forge, role: api}
  template:
    metadata:
      labels: {app: forge, role: api}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: forge, role: api}
      containers:
        - name: api
          image: forge
          args: [api, --host, 0.0.0.0]
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - secretRef: {name: forge}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:  # Lets the Service stop sending requests first.
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {name: agent, mountPath: /agent, readOnly: true}
      volumes:
        - name: agent
          configMap: {name: forge-agent}
---
apiVersion: v1
kind: Service
metadata:
  name: forge
spec:
  selector: {app: forge, role: api}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: forge-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: forge, role: api}
