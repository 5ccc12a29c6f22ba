# The image of daemonset.yaml. docs/kubernetes.md has the command that builds it.
FROM debian:12-slim
ADD dsec-*.tar.gz /opt/
COPY install-on-node /usr/local/bin/
CMD ["install-on-node"]
