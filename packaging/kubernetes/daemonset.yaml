# Installs DSec's daemon and snapshotter on each node. See docs/kubernetes.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: dsec, namespace: kube-system}
data:
  config.json: '{"store": "s3://BUCKET/dsec"}'
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: dsec, namespace: kube-system}
spec:
  selector: {matchLabels: {app: dsec}}
  template:
    metadata: {labels: {app: dsec}}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
      containers:
        - name: install
          image: REGISTRY/dsec:0.1.0
          securityContext: {privileged: true}
          readinessProbe: {exec: {command: [test, -e, /tmp/ready]}}
          resources: {requests: {cpu: 10m, memory: 16Mi}}
          volumeMounts:
            - {name: settings, mountPath: /settings, readOnly: true}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - {name: settings, configMap: {name: dsec}}
        - {name: secrets, secret: {secretName: dsec, optional: true}}
