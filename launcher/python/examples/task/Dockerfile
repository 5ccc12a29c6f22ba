FROM debian
COPY testbed /testbed
WORKDIR /testbed
RUN python3 -m compileall -q .
