openapi: 3.0.3
info:
  title: DSec
  version: "1"
  license: {name: Apache-2.0}
  description: |
    This is the API of `dsec serve`. Within /v1, routes and fields are added but never changed or
    removed, so clients must ignore fields and events that they do not know. If a request has an
    unknown field, the server refuses the request and names the field. It treats null as absent.

    **Bytes.** A field X that holds bytes is sent as `X` if the bytes are valid UTF-8, and otherwise
    as `X_base64`. The server also uses `X_base64` for more than 64 KiB of text that would grow by
    two fifths as JSON. A request may use either form.

    **Resuming.** Every route under a sandbox resumes the sandbox if it is paused, except for the
    routes that only describe it, remove it or copy its disk.

    **Fleets.** Any node of a fleet answers for the whole fleet, except on /metrics and /v1/node.

    **Projects.** A project's token sees only that project's sandboxes, and the project's keys are
    separate from other projects'. It can start what the project committed and what the operator
    made, and can replace only what the project committed. The server's own token sees everything,
    and acts for a project if the header `DSec-Project` names one.

    **Keys in a fleet.** A client that has just made up a key, and sends it for the first time, may
    add the header `DSec-New-Key: true`. The nodes then do not ask etcd who has that key.
servers: [{url: "http://127.0.0.1:7477"}]
security: [{token: []}]

paths:
  /metrics:
    get:
      operationId: getMetrics
      summary: Get the Prometheus metrics. Needs the server's own token
      responses:
        "200": {description: The metrics, content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/openapi.yaml:
    get:
      operationId: getDescription
      summary: Get this document
      responses:
        "200": {description: The document, content: {application/yaml: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/node:
    get:
      operationId: getNode
      summary: Get this node's backends, capacity and load
      responses:
        "200": {$ref: "#/components/responses/Node"}
        default: {$ref: "#/components/responses/Error"}
  /v1/nodes:
    get:
      operationId: listNodes
      summary: List every node, including those that were lost within the last hour. Needs the server's own token
      responses:
        "200":
          description: The nodes, sorted by name
          content:
            application/json:
              schema:
                type: object
                required: [nodes]
                properties:
                  nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/nodes/{name}/drain:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    put:
      operationId: drainNode
      summary: Make a node refuse new sandboxes, even after a restart. Needs the server's own token
      responses:
        "200": {$ref: "#/components/responses/Node"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: undrainNode
      summary: Make a drained node accept new sandboxes again. Needs the server's own token
      responses:
        "200": {$ref: "#/components/responses/Node"}
        default: {$ref: "#/components/responses/Error"}
  /v1/uses:
    get:
      operationId: getUses
      summary: Count the sandboxes and calls that have used each environment. Needs the server's own token
      responses:
        "200":
          description: The counts
          content:
            application/json:
              schema:
                type: object
                required: [uses]
                properties:
                  uses: {type: object, additionalProperties: {type: integer}}
                  unanswered: {$ref: "#/components/schemas/Unanswered"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes:
    post:
      operationId: createSandbox
      summary: Create a sandbox, or return the one that has the key
      description: A VM whose guest does not boot is returned as failed, with its console's last lines.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CreateRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        "201": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listSandboxes
      summary: List sandboxes, oldest first
      parameters:
        - name: label
          in: query
          description: A label, as NAME=VALUE. A sandbox must have all of the given labels
          schema: {type: array, items: {type: string}}
        - {name: key, in: query, schema: {type: string}}
        - {name: node, in: query, schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Sandboxes"}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{action}:
    post:
      operationId: actOnJob
      summary: Pause, resume or remove every sandbox that has all of the labels
      parameters:
        - {name: action, in: path, required: true, schema: {type: string, enum: [pause, resume, remove]}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [labels]
              properties:
                labels: {type: object, minProperties: 1, additionalProperties: {type: string}}
      responses:
        "200":
          description: The sandboxes for which the action succeeded, and those for which it failed
          content:
            application/json:
              schema:
                type: object
                required: [done, failed]
                properties:
                  done: {type: array, items: {type: string}}
                  failed:
                    type: array
                    items:
                      type: object
                      required: [id, message]
                      properties: {id: {type: string}, message: {type: string}}
                  unanswered: {$ref: "#/components/schemas/Unanswered"}
        default: {$ref: "#/components/responses/Error"}
  /v1/calls:
    post:
      operationId: call
      summary: Run one command in a fresh sandbox, and then discard the sandbox
      description: A call has no key and no log. If you need those, create a sandbox with the fncall backend.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [sandbox, run]
              properties:
                sandbox: {$ref: "#/components/schemas/SandboxOptions"}
                run: {$ref: "#/components/schemas/CommandOptions"}
      responses:
        "200": {$ref: "#/components/responses/Command"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: getSandbox
      summary: Describe a sandbox
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeSandbox
      summary: End a sandbox and discard its disk. Its log is kept
      responses:
        "204": {description: Removed}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/pause:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: pauseSandbox
      summary: Freeze a sandbox or save a VM, stop its timers and reclaim its memory
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/resume:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: resumeSandbox
      summary: Resume a paused sandbox
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/network:
    parameters: [{$ref: "#/components/parameters/Id"}]
    put:
      operationId: setNetwork
      summary: Replace a sandbox's network policy. Open connections that the new policy forbids are reset
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NetworkOptions"}}}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/commit:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: commitSandbox
      summary: Store a sandbox's changes, as a layer or as a complete environment
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string, description: snapshot/NAME:VERSION stores a layer. env/NAME:VERSION stores that layer and an environment that contains it. toolkit/NAME:VERSION and workspace/NAME:VERSION store a layer that goes on any environment}
                only: {type: array, minItems: 1, items: {type: string}, description: "The absolute paths to keep, each of which must exist. By default, all changes are kept"}
                exclude: {type: array, items: {type: string}, description: The absolute paths to leave out}
                force: {type: boolean, description: Replace a version that has other content}
      responses:
        "200":
          description: What was stored
          content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/commits:
    get:
      operationId: listCommits
      summary: List the names that the caller's project has committed, oldest first
      parameters:
        - {name: prefix, in: query, schema: {type: string}, description: List only the names that start with this}
      responses:
        "200":
          description: The names
          content:
            application/json:
              schema:
                type: object
                required: [commits]
                properties:
                  commits: {type: array, items: {$ref: "#/components/schemas/Committed"}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeCommit
      summary: Remove a name that the caller's project has committed. Garbage collection later frees its content
      parameters:
        - {name: name, in: query, required: true, schema: {type: string}}
      responses:
        "204": {description: It was removed}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/fork:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: forkSandbox
      summary: Start sandboxes with the same options as this one, each from a copy of its disk, and of its memory if it is a VM
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                count: {type: integer, minimum: 1, maximum: 1024, default: 1}
                key: {type: string, description: "Copy N, counted from 0, gets the key KEY/N. It is not made again if a sandbox has that key"}
                labels: {type: object, additionalProperties: {type: string}, description: "Labels for the copies, which add to or override this sandbox's labels"}
      responses:
        "200": {$ref: "#/components/responses/Sandboxes"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/move:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: moveSandbox
      summary: Move a paused sandbox to another node, where it keeps its id. Needs the server's own token
      description: Only a VM keeps its processes. An fncall sandbox needs no pause, and moves between commands.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                node: {type: string, description: "The target node. By default, any other node of the same tier"}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/log:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: getLog
      summary: Get a sandbox's trajectory log, even after the sandbox was removed
      responses:
        "200":
          description: One record on each line
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/LogRecord"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/commands:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: runCommand
      summary: Run a command. If a command already has the key, attach to it or return its result instead
      description: The command keeps running if the client disconnects.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CommandRequest"}}}
      responses:
        "200":
          description: The command, or with reply=stream its events
          content:
            application/json: {schema: {$ref: "#/components/schemas/Command"}}
            application/x-ndjson: {schema: {$ref: "#/components/schemas/Event"}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listCommands
      summary: List the sandbox's commands, without their output or files
      parameters: [{name: key, in: query, schema: {type: string}}]
      responses:
        "200":
          description: The commands, oldest first
          content:
            application/json:
              schema:
                type: object
                required: [commands]
                properties:
                  commands: {type: array, items: {$ref: "#/components/schemas/Command"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/commands/{number}:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Number"}]
    get:
      operationId: getCommand
      summary: Get a command, with its result if it has ended
      parameters:
        - name: wait
          in: query
          description: How many seconds to wait for the command to end. With 0, a paused sandbox stays paused
          schema: {type: number, minimum: 0, default: 0}
        - name: resume
          in: query
          description: If false, a paused sandbox stays paused. Set it to false when you continue an earlier wait
          schema: {type: boolean, default: true}
      responses:
        "200": {$ref: "#/components/responses/Command"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/commands/{number}/output:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Number"}]
    get:
      operationId: followCommand
      summary: Stream a command's events, from the given offsets in its output until it ends
      parameters:
        - {name: stdout, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - {name: stderr, in: query, schema: {type: integer, minimum: 0, default: 0}}
      responses:
        "200":
          description: One event on each line
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Event"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/commands/{number}/input:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Number"}]
    post:
      operationId: writeInput
      summary: Send input to a command that has open_stdin. The answer comes when the command has accepted the input
      parameters:
        - name: offset
          in: query
          description: The number of bytes that earlier requests to this route sent. If you give it, a repeated request sends no byte twice
          schema: {type: integer, minimum: 0}
        - {name: close, in: query, description: Close the input after these bytes, schema: {type: boolean}}
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses:
        "204": {description: "The input was accepted, or was dropped because the command no longer reads it"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/commands/{number}/signal:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Number"}]
    post:
      operationId: signalCommand
      summary: Signal a command's process group. Signal 9 reaches every process that it started
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [signal]
              properties: {signal: {type: integer, minimum: 1, maximum: 64}}
      responses:
        "204": {description: "The signal was sent, or the command had already ended"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/commands/{number}/terminal:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Number"}]
    put:
      operationId: resizeTerminal
      summary: Set the size of a command's terminal
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Terminal"}}}
      responses:
        "204": {description: "The size was set, or the command had already ended"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/sessions/{name}:
    parameters:
      - {$ref: "#/components/parameters/Id"}
      - {name: name, in: path, required: true, schema: {type: string}}
    delete:
      operationId: closeSession
      summary: Kill a session's shell and every process that it started, and discard the session's state
      responses:
        "204": {description: "The session was closed, or was not open"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/file:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}, {$ref: "#/components/parameters/User"}]
    get:
      operationId: readFile
      summary: Read a regular file. Any other type of file is a conflict
      responses:
        "200": {$ref: "#/components/responses/Bytes"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: writeFile
      summary: Write a file, and create its parent directories. If the transfer breaks, the old file stays
      parameters:
        - {name: mode, in: query, description: "The file's mode, in octal. The default is the old file's mode, or 644 for a new file", schema: {type: string}}
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses:
        "204": {description: Written}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/directory:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}, {$ref: "#/components/parameters/User"}]
    get:
      operationId: readDirectory
      summary: Get a directory's content as a tar. A path that is not a directory is a conflict
      description: The sandbox chose the names and links in it, so unpack it as an untrusted archive.
      responses:
        "200": {$ref: "#/components/responses/Bytes"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: writeDirectory
      summary: Unpack an uncompressed tar into a directory, which is created if it is missing
      description: Modes and times are kept. Each file is replaced completely or not at all.
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses:
        "204": {description: Unpacked}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/ports/{port}:
    parameters:
      - {$ref: "#/components/parameters/Id"}
      - {name: port, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 65535}}
    get:
      operationId: connectPort
      summary: Connect to a TCP port on the sandbox's loopback. If nothing listens, it is a conflict
      parameters:
        - {name: Upgrade, in: header, required: true, schema: {type: string, enum: [tcp]}}
      responses:
        "101": {description: "From here on, the connection carries the port's bytes both ways"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/console:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: connectConsole
      summary: Connect to a VM's serial console. On another backend, it is a conflict
      description: The connection starts with the console's saved output, and ends when the VM is paused.
      parameters:
        - {name: Upgrade, in: header, required: true, schema: {type: string, enum: [tcp]}}
      responses:
        "101": {description: "From here on, the connection carries the console's bytes both ways"}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}}
    Number: {name: number, in: path, required: true, schema: {type: integer, minimum: 1}}
    Path:
      name: path
      in: query
      required: true
      description: A path in the sandbox. A relative path starts at the sandbox's working directory
      schema: {type: string}
    User:
      name: user
      in: query
      description: The user whose permissions apply to the transfer, and who owns the files that it creates. By default, the sandbox's user
      schema: {type: string}
  requestBodies:
    Bytes:
      content: {application/octet-stream: {schema: {type: string, format: binary}}}
  responses:
    Bytes:
      description: The bytes, with chunked encoding. If the transfer fails, the final chunk is not sent. Repeat the request within 10 s to get the error
      content: {application/octet-stream: {schema: {type: string, format: binary}}}
    Sandbox:
      description: The sandbox
      content: {application/json: {schema: {$ref: "#/components/schemas/Sandbox"}}}
    Sandboxes:
      description: The sandboxes
      content:
        application/json:
          schema:
            type: object
            required: [sandboxes]
            properties:
              sandboxes: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
              unanswered: {$ref: "#/components/schemas/Unanswered"}
    Node:
      description: The node
      content: {application/json: {schema: {$ref: "#/components/schemas/Node"}}}
    Command:
      description: The command
      content: {application/json: {schema: {$ref: "#/components/schemas/Command"}}}
    Error:
      description: |
        | Status | Code | Meaning |
        | --- | --- | --- |
        | 400 | invalid | The request is malformed |
        | 401 | unauthorized | The token is missing or wrong |
        | 403 | forbidden | A project may not do that |
        | 404 | not_found | There is no such route, sandbox, command, file or layer |
        | 405 | invalid | The route does not support the method |
        | 409 | conflict | The key belongs to something else, or the sandbox cannot do that |
        | 410 | lost | The sandbox's node has dropped out of the fleet |
        | 413, 431 | too_large | JSON is over 64 MiB, or the headers over 64 KiB |
        | 422 | sandbox_content | The cause is something that the sandbox wrote or did |
        | 500 | failed | DSec failed |
        | 502 | in_doubt | The request may have reached the sandbox's node, but no answer came. Treat it like a broken connection |
        | 503 | unavailable | The node, the fleet or the quota is full, or a node, a store or etcd is unreachable. You can retry the request |
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [code, message, retryable]
                properties:
                  code: {type: string}
                  message: {type: string}
                  retryable: {type: boolean, description: "The request had no effect, and may succeed if you repeat it later"}

  schemas:
    Node:
      type: object
      required: [name, url, tier, state, version, backends, sandboxes, max_sandboxes, promised_memory_bytes, max_promised_memory_bytes]
      properties:
        name: {type: string}
        url: {type: string}
        tier: {type: string, enum: [local, cloud]}
        state: {type: string, enum: [ready, drained, unreachable, lost], description: "If the node is unreachable or lost, the other fields have their last known values"}
        version: {type: string}
        backends: {type: array, items: {type: string}, description: The backends whose programs are installed on the node}
        sandboxes: {type: integer}
        max_sandboxes: {type: integer}
        promised_memory_bytes: {type: integer}
        max_promised_memory_bytes: {type: integer}
    Unanswered:
      type: array
      description: In a fleet, the nodes that did not answer, and whose data is therefore missing
      items:
        type: object
        required: [node, state, message]
        properties:
          node: {type: string}
          state: {type: string, enum: [unreachable, lost]}
          message: {type: string}
    Limits:
      type: object
      description: A limit that you leave out comes from the node's settings
      properties:
        memory_bytes: {type: integer}
        cpus: {type: number}
        pids: {type: integer}
        disk_bytes: {type: integer}
        output_bytes: {type: integer, description: How many bytes are kept of each output stream of a command}
    NetworkOptions:
      type: object
      properties:
        network: {type: string, enum: [none, public], default: none}
        allow:
          type: array
          description: What else the sandbox may reach. Each entry is [tcp:|udp:]HOST[:PORT], [tcp:|udp:]CIDR[:PORT], or a service of the node
          items: {type: string}
    SandboxOptions:
      allOf:
        - {$ref: "#/components/schemas/NetworkOptions"}
        - type: object
          required: [environment]
          properties:
            environment: {type: string, description: "Layers and environments, bottom first, with commas between them"}
            limits: {$ref: "#/components/schemas/Limits"}
            cpu_class: {type: string, enum: [best-effort, latency], default: best-effort}
            shell:
              description: The shell that runs a command given as a string. If the shell itself is given as a string, it is split at spaces
              default: [/bin/sh, -c]
              oneOf: [{type: string}, {type: array, items: {type: string}}]
            env: {type: object, additionalProperties: {type: string}}
            workdir: {type: string}
            user: {type: string}
            profile_from: {type: string, description: "Another environment, whose profiles the sandbox uses"}
            hostname: {type: string, maxLength: 64, description: Random by default}
            shm_size: {type: integer, minimum: 1, default: 67108864, description: "The size of /dev/shm, in bytes"}
            ulimits:
              type: object
              description: Limits on each process, by names such as nofile. -1 means unlimited
              additionalProperties:
                oneOf:
                  - {type: integer}
                  - {type: object, required: [soft, hard], properties: {soft: {type: integer}, hard: {type: integer}}}
            add_hosts: {type: array, items: {type: string}, description: "Entries for /etc/hosts, each NAME=ADDRESS or NAME:ADDRESS"}
    CreateRequest:
      allOf:
        - {$ref: "#/components/schemas/SandboxOptions"}
        - type: object
          properties:
            backend: {type: string, enum: [container, fncall, microvm, vm], default: container}
            disk_image:
              type: string
              description: For the backend vm, the path in the environment of a raw or qcow2 disk to boot. Such a sandbox has a console, but cannot run commands
            key:
              type: string
              maxLength: 256
              description: An idempotency key, which can be used again once the sandbox is removed. Repeating it with different options, other than ttl_seconds, is a conflict
            labels: {type: object, additionalProperties: {type: string}}
            ttl_seconds: {type: number, description: Remove the sandbox after this long with no request and no running command}
            record_profile: {type: boolean, description: "When the sandbox is removed, publish what it read as a profile"}
    Sandbox:
      allOf:
        - {$ref: "#/components/schemas/CreateRequest"}
        - type: object
          required: [id, state, backend, labels, limits, pinned_environment, layers, created_at]
          properties:
            id: {type: string}
            state: {type: string, enum: [running, paused, failed]}
            message: {type: string, description: Why the sandbox failed}
            pinned_environment: {type: string, description: "The environment, with each name's digest"}
            layers: {type: array, items: {type: string}, description: "The layers with their digests, bottom first"}
            created_at: {type: string, format: date-time}
            options_digest: {type: string, description: "A digest of the options, by which the server recognises a repeated request with the same key"}
            forked_from: {type: string}
            node: {type: string, description: "In a fleet, the node that has the sandbox"}
            project: {type: string}
            accelerator: {type: string, enum: [kvm, tcg], description: "For a VM, the accelerator that QEMU uses"}
    Snapshot:
      type: object
      required: [name, digest, environment]
      properties:
        name: {type: string}
        digest: {type: string}
        environment: {type: string, description: "An environment, given by digests, from which you can start a sandbox in the committed state"}
        entries: {type: integer, description: "How many files, directories and links the layer has"}
        bytes: {type: integer, description: "The size of the layer's files, before compression and deduplication"}
    Committed:
      type: object
      required: [name, digest, entries, bytes, created]
      properties:
        name: {type: string}
        digest: {type: string}
        entries: {type: integer}
        bytes: {type: integer}
        created: {type: string, format: date-time}
    Terminal:
      type: object
      properties:
        rows: {type: integer, minimum: 0, maximum: 65535, default: 24}
        columns: {type: integer, minimum: 0, maximum: 65535, default: 80}
    File:
      type: object
      required: [path]
      properties:
        path: {type: string, description: A relative path starts at the command's working directory}
        data: {type: string}
        data_base64: {type: string}
        mode: {type: integer, description: "In a request, the file's mode. The default is 420 (644 in octal)"}
        error: {type: string, description: "In a result, why the file could not be read"}
    CommandOptions:
      type: object
      properties:
        command:
          description: A list is an argument vector, and a string is run by the shell. The default is the environment's own command
          oneOf: [{type: string}, {type: array, items: {type: string}}]
        env: {type: object, additionalProperties: {type: string}}
        workdir: {type: string}
        user: {type: string}
        timeout_seconds: {type: number, description: "After this long, kill every process that the command started"}
        stdin: {type: string}
        stdin_base64: {type: string}
        merge: {type: boolean, description: "Send both streams to stdout, in their true order"}
        output_bytes: {type: integer, description: Overrides the sandbox's output limit}
        files: {type: array, items: {$ref: "#/components/schemas/File"}, description: "Files to write before the command starts, as the command's user"}
        collect: {type: array, items: {type: string}, description: "Files to return when the command ends, up to 32 MiB in total. They are read as the command's user"}
    CommandRequest:
      allOf:
        - {$ref: "#/components/schemas/CommandOptions"}
        - type: object
          properties:
            key:
              type: string
              maxLength: 256
              description: An idempotency key, with which the command runs only once. Repeating it with different fields, other than reply and timeout_seconds, is a conflict
            open_stdin: {type: boolean, description: Keep the input open for the input route}
            terminal: {$ref: "#/components/schemas/Terminal"}
            session:
              type: string
              maxLength: 256
              description: |
                Run the command in the persistent shell of this name. The shell runs as the user of
                its first command. env and workdir apply only to this command, which cannot have a
                terminal or files. It is a conflict to name another user, or to send a command
                while another one is running in the session
            reply:
              type: string
              enum: [result, started, stream]
              default: result
              description: |
                When to answer. `result` answers when the command has ended, `started` answers at
                once, and `stream` sends the command's events. While that first stream is open, the
                command waits for its reader, so no output is skipped, unless another request
                attaches to the command by its key
    Command:
      type: object
      required: [number, state, started_at]
      properties:
        number: {type: integer, description: "The command's number within its sandbox, counted from 1"}
        key: {type: string}
        command: {oneOf: [{type: string}, {type: array, items: {type: string}}]}
        state: {type: string, enum: [running, ended]}
        started_at: {type: string, format: date-time}
        outcome: {type: string, enum: [exited, timeout, out_of_memory, disk_full, failure]}
        exit_code:
          type: integer
          description: The command's own exit code, or 128 plus the signal that ended it. It is 124 after a timeout, 125 after a failure, and 126 or 127 if the command could not be executed
        message: {type: string, description: "DSec's explanation of how the command ended, if there is one"}
        limits_hit: {type: array, items: {type: string, enum: [memory, pids, disk, output]}}
        duration_seconds: {type: number, description: "How long the command ran, without the time that the sandbox was paused"}
        cpu_seconds: {type: number, description: "The CPU time of all processes that the command started. In a session, it includes earlier commands' background jobs"}
        peak_memory_bytes: {type: integer, description: "The sandbox's peak memory while the command ran, without page cache, or the peak of one of the command's processes if that is higher"}
        store_wait_seconds: {type: number, description: The part of the duration that was spent waiting for the store}
        shell_replaced: {type: boolean, description: "The session's shell was gone, so the command ran in a new one"}
        stdout: {type: string}
        stdout_base64: {type: string}
        stderr: {type: string}
        stderr_base64: {type: string}
        truncated: {type: boolean, description: A stream exceeded the output limit. A line in the stream marks the omitted part}
        omitted:
          type: object
          description: For each truncated stream, the offset and the size of the omitted part
          additionalProperties:
            type: object
            required: [offset, bytes]
            properties: {offset: {type: integer}, bytes: {type: integer}}
        files: {type: array, items: {$ref: "#/components/schemas/File"}}
    Event:
      type: object
      description: |
        The first event is `started` and the last is `ended`. Both have `command`, without its stdout
        and stderr. If a stream stops before `ended`, it was interrupted. The server sends `waiting`
        while there is no output. An `offset` beyond the bytes so far means that some were omitted
      required: [event]
      properties:
        event: {type: string, enum: [started, output, waiting, ended]}
        command: {$ref: "#/components/schemas/Command"}
        stream: {type: string, enum: [stdout, stderr]}
        offset: {type: integer}
        data: {type: string}
        data_base64: {type: string}
    LogRecord:
      type: object
      required: [seq, time, type]
      properties:
        seq: {type: integer, description: "The record's number, counted from 1 with no gaps"}
        time: {type: string, format: date-time}
        type:
          type: string
          enum: [created, command, result, session_closed, upload, fault, paused, resumed, network, committed, forked, moving, stayed, moved, unkeyed, failed, removed]
        format: {type: integer, description: "In created: the log's version, 1"}
        sandbox: {$ref: "#/components/schemas/Sandbox"}
        internal: {type: string, description: The state with which the server finds the sandbox again after a restart. Clients should ignore it}
        number: {type: integer, description: In command}
        started_at: {type: string, format: date-time, description: In command}
        snapshot: {$ref: "#/components/schemas/Snapshot"}
        copies: {type: array, items: {type: string}, description: In forked}
        request: {$ref: "#/components/schemas/CommandRequest"}
        result: {$ref: "#/components/schemas/Command"}
        session: {type: string, description: In session_closed}
        sessions: {type: object, additionalProperties: {type: string}, description: "In created, for a fork: the user of each session that the parent sandbox had"}
        path: {type: string, description: In upload}
        bytes: {type: integer, description: In upload}
        move: {type: string, description: "In moving and moved: the id of this attempt to move"}
        node: {type: string, description: "In moving and moved: the target node"}
        kept_processes: {type: boolean, description: In moved}
        self_inflicted: {type: boolean, description: "In failed: whether the sandbox broke its own VM"}
        reason: {type: string, description: "In fault, stayed, unkeyed, failed and removed"}
