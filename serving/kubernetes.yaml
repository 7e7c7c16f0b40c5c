# Build serving/Dockerfile with your model, push it, and put its name under `image`.
# The server has no authentication: only pods labelled tfgalve-client may reach it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tfgalve
spec:
  replicas: 2
  selector:
    matchLabels: {app: tfgalve}
  template:
    metadata:
      labels: {app: tfgalve}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: server
          image: tfgalve-server:1
          ports:
            - {name: rest, containerPort: 8501}
          # The thread counts are in the image's entry point, which `command` would replace.
          # The port stays closed until the first version has loaded: allow that ten minutes.
          startupProbe:
            httpGet: {path: /v1/models/tfgalve/metadata, port: rest}
            periodSeconds: 5
            timeoutSeconds: 10
            failureThreshold: 120
          # A probe waits in line with the requests, and a busy server misses the default of 1 s.
          readinessProbe:
            httpGet: {path: /v1/models/tfgalve/metadata, port: rest}
            periodSeconds: 10
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /v1/models/tfgalve, port: rest}
            periodSeconds: 30
            timeoutSeconds: 30
            failureThreshold: 4
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
---
apiVersion: v1
kind: Service
metadata:
  name: tfgalve
spec:
  type: ClusterIP
  selector: {app: tfgalve}
  ports:
    - {name: rest, port: 8501, targetPort: rest}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tfgalve
spec:
  podSelector:
    matchLabels: {app: tfgalve}
  ingress:
    - from:
        - podSelector:
            matchLabels: {tfgalve-client: "true"}
      ports:
        - {port: rest}
