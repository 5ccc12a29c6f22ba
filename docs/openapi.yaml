openapi: 3.0.3
info:
  title: DSec
  version: "1"
  license: {name: Apache-2.0}
  description: |
    The API of `dsec serve`. Within /v1, routes and fields are only added. Clients must ignore
    fields and events that they do not know. The server refuses a request's unknown fields by name,
    and takes null as absent.

    **Bytes.** A field X that holds bytes is sent as `X` if they are UTF-8, and otherwise as
    `X_base64`. So are more than 64 KiB that would grow by two fifths as JSON text. Requests may use either.

    **Resuming.** Every route under a sandbox resumes it if it is paused, but for those that only
    describe it, remove it or copy its disk.

    **Fleets.** Any node of a fleet answers for all of it, but for /metrics and /v1/node.

    **Projects.** A project's token sees only that project's sandboxes, and has keys of its own. It
    replaces only what that project committed, and starts that and what the operator made. The
    server's token sees all, and acts for a project if the header `DSec-Project` names one.
servers: [{url: "http://127.0.0.1:7477"}]
security: [{token: []}]

paths:
  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics. Not for a project
      responses:
        "200": {description: The metrics, content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/openapi.yaml:
    get:
      operationId: getDescription
      summary: This document
      responses:
        "200": {description: The document, content: {application/yaml: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/node:
    get:
      operationId: getNode
      summary: What this node offers, and how full it is
      responses:
        "200": {$ref: "#/components/responses/Node"}
        default: {$ref: "#/components/responses/Error"}
  /v1/nodes:
    get:
      operationId: listNodes
      summary: Every node, with those that were lost within the last hour. Not for a project
      responses:
        "200":
          description: By name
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
      summary: Have a node take no new sandbox, also after a restart. Not for a project
      responses:
        "200": {$ref: "#/components/responses/Node"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: undrainNode
      summary: Have it take them again. Not for a project
      responses:
        "200": {$ref: "#/components/responses/Node"}
        default: {$ref: "#/components/responses/Error"}
  /v1/uses:
    get:
      operationId: getUses
      summary: How many sandboxes and calls have used each environment. Not for a project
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
          description: NAME=VALUE. All must match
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
          description: What became of each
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
      summary: Run one command in a ready sandbox that nothing else has used, and discard it
      description: It has no key and no log. For those, create a sandbox with the fncall backend.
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
      summary: End a sandbox and discard its disk. Its log stays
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
      summary: Let a paused sandbox run on
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/network:
    parameters: [{$ref: "#/components/parameters/Id"}]
    put:
      operationId: setNetwork
      summary: Replace what a sandbox may reach. Open connections that it no longer may are cut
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
      summary: Pack what a sandbox wrote, as a layer or as a whole environment
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              properties:
                name: {type: string, description: "snapshot/NAME:VERSION, or env/NAME:VERSION, which stores that layer too"}
                only: {type: array, minItems: 1, items: {type: string}, description: "Absolute paths, each of which must exist. By default, everything"}
                exclude: {type: array, items: {type: string}, description: Absolute paths}
                force: {type: boolean, description: Replace a version that has other content}
      responses:
        "200":
          description: What was stored
          content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/fork:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: forkSandbox
      summary: Start sandboxes with the same options, each on a copy of this one's disk, and of a VM's memory
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                count: {type: integer, minimum: 1, maximum: 1024, default: 1}
                key: {type: string, description: "Copy N, from 0, gets the key KEY/N, and is not made if that exists"}
                labels: {type: object, additionalProperties: {type: string}, description: Laid over this one's}
      responses:
        "200": {$ref: "#/components/responses/Sandboxes"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/move:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: moveSandbox
      summary: Take a paused sandbox to another node, where it keeps its id. Not for a project
      description: Only a VM keeps its processes. An fncall sandbox moves between commands.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                node: {type: string, description: "By default, any other of the same tier"}
      responses:
        "200": {$ref: "#/components/responses/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/log:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      operationId: getLog
      summary: The trajectory log, also of a sandbox that was removed
      responses:
        "200":
          description: One record a line
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/LogRecord"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/commands:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      operationId: runCommand
      summary: Run a command, or join or repeat the result of the one that has the key
      description: The command runs on if the client goes away.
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
      summary: The commands so far, without their output or files
      parameters: [{name: key, in: query, schema: {type: string}}]
      responses:
        "200":
          description: Oldest first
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
      summary: A command, with its result if it has ended
      parameters:
        - name: wait
          in: query
          description: Seconds to wait for its end. With 0, a paused sandbox stays paused
          schema: {type: number, minimum: 0, default: 0}
        - name: resume
          in: query
          description: If false, a paused sandbox stays paused. Set it when you go on with an earlier wait
          schema: {type: boolean, default: true}
      responses:
        "200": {$ref: "#/components/responses/Command"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/commands/{number}/output:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Number"}]
    get:
      operationId: followCommand
      summary: A command's events, from the given offsets in its output until its end
      parameters:
        - {name: stdout, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - {name: stderr, in: query, schema: {type: integer, minimum: 0, default: 0}}
      responses:
        "200":
          description: One event a line
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Event"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/commands/{number}/input:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Number"}]
    post:
      operationId: writeInput
      summary: Send input to a command that has open_stdin. Returns once it has taken it
      parameters:
        - name: offset
          in: query
          description: How much these requests sent before. With it, a repeated request sends nothing twice
          schema: {type: integer, minimum: 0}
        - {name: close, in: query, description: End the input after this, schema: {type: boolean}}
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses:
        "204": {description: "Taken, or dropped because the command no longer reads"}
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
        "204": {description: "Sent, or the command had ended"}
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
        "204": {description: "Set, or the command had ended"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/sessions/{name}:
    parameters:
      - {$ref: "#/components/parameters/Id"}
      - {name: name, in: path, required: true, schema: {type: string}}
    delete:
      operationId: closeSession
      summary: Kill a session's shell with all that it started, and forget its state
      responses:
        "204": {description: "Closed, or it was not open"}
        default: {$ref: "#/components/responses/Error"}

  /v1/sandboxes/{id}/file:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}, {$ref: "#/components/parameters/User"}]
    get:
      operationId: readFile
      summary: Read a regular file. Anything else is a conflict
      responses:
        "200": {$ref: "#/components/responses/Bytes"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: writeFile
      summary: Write a file, and make its parents. A transfer that breaks leaves the old file
      parameters:
        - {name: mode, in: query, description: "In octal. By default the old file's, or 644", schema: {type: string}}
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses:
        "204": {description: Written}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/directory:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}, {$ref: "#/components/parameters/User"}]
    get:
      operationId: readDirectory
      summary: A tar of what is in a directory. Anything else is a conflict
      description: The sandbox chose the names and links in it, so unpack it as an untrusted archive.
      responses:
        "200": {$ref: "#/components/responses/Bytes"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: writeDirectory
      summary: Unpack a plain tar into a directory, which is made if it is missing
      description: Modes and times are kept. Each file is replaced whole or not at all.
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
      description: It starts with what is kept of the output so far, and ends when the VM is paused.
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
      description: In the sandbox. A relative one starts at its working directory
      schema: {type: string}
    User:
      name: user
      in: query
      description: Whose permissions it has, and who owns what it makes. By default, the sandbox's user
      schema: {type: string}
  requestBodies:
    Bytes:
      content: {application/octet-stream: {schema: {type: string, format: binary}}}
  responses:
    Bytes:
      description: The bytes, chunked. If the transfer fails, the last chunk never comes, and the same request within 10 s gets the error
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
        | 405 | invalid | The route has no such method |
        | 409 | conflict | The key belongs to something else, or the sandbox cannot do that |
        | 410 | lost | The sandbox's node has dropped out of the fleet |
        | 413, 431 | too_large | JSON is over 64 MiB, or the headers over 64 KiB |
        | 422 | sandbox_content | What the sandbox wrote or did is the cause |
        | 500 | failed | DSec failed |
        | 502 | in_doubt | As a broken connection: the request may have reached the sandbox's node, and has no answer |
        | 503 | unavailable | The node, the fleet or the quota is full, or a node or a store is out of reach. Retryable |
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
                  retryable: {type: boolean, description: "Nothing was done, and the same request may work later"}

  schemas:
    Node:
      type: object
      required: [name, url, tier, state, version, backends, sandboxes, max_sandboxes, promised_memory_bytes, max_promised_memory_bytes]
      properties:
        name: {type: string}
        url: {type: string}
        tier: {type: string, enum: [local, cloud]}
        state: {type: string, enum: [ready, drained, unreachable, lost], description: "With the last two, the rest is as it last was"}
        version: {type: string}
        backends: {type: array, items: {type: string}, description: Those whose programs are installed}
        sandboxes: {type: integer}
        max_sandboxes: {type: integer}
        promised_memory_bytes: {type: integer}
        max_promised_memory_bytes: {type: integer}
    Unanswered:
      type: array
      description: In a fleet, the nodes that the answer leaves out
      items:
        type: object
        required: [node, state, message]
        properties:
          node: {type: string}
          state: {type: string, enum: [unreachable, lost]}
          message: {type: string}
    Limits:
      type: object
      description: What is left out comes from the node's settings
      properties:
        memory_bytes: {type: integer}
        cpus: {type: number}
        pids: {type: integer}
        disk_bytes: {type: integer}
        output_bytes: {type: integer, description: What is kept of each stream of a command}
    NetworkOptions:
      type: object
      properties:
        network: {type: string, enum: [none, public], default: none}
        allow:
          type: array
          description: "What else it may reach: [tcp:|udp:]HOST[:PORT], [tcp:|udp:]CIDR[:PORT], or a service of the node"
          items: {type: string}
    SandboxOptions:
      allOf:
        - {$ref: "#/components/schemas/NetworkOptions"}
        - type: object
          required: [environment]
          properties:
            environment: {type: string, description: "Layers and environments, bottom first, between commas"}
            limits: {$ref: "#/components/schemas/Limits"}
            cpu_class: {type: string, enum: [best-effort, latency], default: best-effort}
            shell:
              description: What runs a command that is a string. As a string, it is split at spaces
              default: [/bin/sh, -c]
              oneOf: [{type: string}, {type: array, items: {type: string}}]
            env: {type: object, additionalProperties: {type: string}}
            workdir: {type: string}
            user: {type: string}
            profile_from: {type: string, description: An environment whose profiles it borrows}
            hostname: {type: string, maxLength: 64, description: Random by default}
            shm_size: {type: integer, minimum: 1, default: 67108864, description: "Of /dev/shm, in bytes"}
            ulimits:
              type: object
              description: "By name, such as nofile. -1 is unlimited"
              additionalProperties:
                oneOf:
                  - {type: integer}
                  - {type: object, required: [soft, hard], properties: {soft: {type: integer}, hard: {type: integer}}}
            add_hosts: {type: array, items: {type: string}, description: "For /etc/hosts, each NAME=ADDRESS or NAME:ADDRESS"}
    CreateRequest:
      allOf:
        - {$ref: "#/components/schemas/SandboxOptions"}
        - type: object
          properties:
            backend: {type: string, enum: [container, fncall, microvm, vm], default: container}
            disk_image:
              type: string
              description: For the backend vm, the path in the environment of a raw or qcow2 disk to boot. It gets a console, and runs no commands
            key:
              type: string
              maxLength: 256
              description: It is free again once the sandbox is removed. With other options than at first, but for ttl_seconds, it is a conflict
            labels: {type: object, additionalProperties: {type: string}}
            ttl_seconds: {type: number, description: Remove it after this long with no request and no running command}
            record_profile: {type: boolean, description: "When it is removed, publish what it read as a profile"}
    Sandbox:
      allOf:
        - {$ref: "#/components/schemas/CreateRequest"}
        - type: object
          required: [id, state, backend, labels, limits, pinned_environment, layers, created_at]
          properties:
            id: {type: string}
            state: {type: string, enum: [running, paused, failed]}
            message: {type: string, description: Why it failed}
            pinned_environment: {type: string, description: "The environment, with each name's digest"}
            layers: {type: array, items: {type: string}, description: "Bottom first, with their digests"}
            created_at: {type: string, format: date-time}
            options_digest: {type: string, description: How the server recognises the same request for its key}
            forked_from: {type: string}
            node: {type: string, description: "Where it is, in a fleet"}
            project: {type: string}
            accelerator: {type: string, enum: [kvm, tcg], description: What runs a VM}
    Snapshot:
      type: object
      required: [name, digest, environment]
      properties:
        name: {type: string}
        digest: {type: string}
        environment: {type: string, description: "Starts a sandbox in that state. It is pinned by digest"}
    Terminal:
      type: object
      properties:
        rows: {type: integer, minimum: 0, maximum: 65535, default: 24}
        columns: {type: integer, minimum: 0, maximum: 65535, default: 80}
    File:
      type: object
      required: [path]
      properties:
        path: {type: string, description: A relative one starts at the command's working directory}
        data: {type: string}
        data_base64: {type: string}
        mode: {type: integer, description: In a request. The default is 420 (644 in octal)}
        error: {type: string, description: "In a result, why it has no data"}
    CommandOptions:
      type: object
      properties:
        command:
          description: A list is an argument vector, and a string goes to the shell. By default, the environment's own
          oneOf: [{type: string}, {type: array, items: {type: string}}]
        env: {type: object, additionalProperties: {type: string}}
        workdir: {type: string}
        user: {type: string}
        timeout_seconds: {type: number, description: Kill every process that it started after this long}
        stdin: {type: string}
        stdin_base64: {type: string}
        merge: {type: boolean, description: "Send both streams to stdout, in their true order"}
        output_bytes: {type: integer, description: In place of the sandbox's limit}
        files: {type: array, items: {$ref: "#/components/schemas/File"}, description: "Written before it starts, as its user"}
        collect: {type: array, items: {type: string}, description: "Files to return when it ends, read as its user, 32 MiB in all"}
    CommandRequest:
      allOf:
        - {$ref: "#/components/schemas/CommandOptions"}
        - type: object
          properties:
            key:
              type: string
              maxLength: 256
              description: With other fields than at first, but for reply and timeout_seconds, it is a conflict
            open_stdin: {type: boolean, description: Keep the input open for the input route}
            terminal: {$ref: "#/components/schemas/Terminal"}
            session:
              type: string
              maxLength: 256
              description: |
                Run it in the lasting shell of this name, which has the user of its first command. env
                and workdir are for this command alone. It takes no terminal and no files. It is a
                conflict with another user, and while another command runs in that session
            reply:
              type: string
              enum: [result, started, stream]
              default: result
              description: |
                Answer when it has ended, at once, or with its events. While that first stream is
                open, the command waits for its reader, so no output is skipped, unless another
                request joins it by its key
    Command:
      type: object
      required: [number, state, started_at]
      properties:
        number: {type: integer, description: "From 1, within its sandbox"}
        key: {type: string}
        command: {oneOf: [{type: string}, {type: array, items: {type: string}}]}
        state: {type: string, enum: [running, ended]}
        started_at: {type: string, format: date-time}
        outcome: {type: string, enum: [exited, timeout, out_of_memory, disk_full, failure]}
        exit_code:
          type: integer
          description: Its own, or 128 plus a signal. 124 after a timeout, 125 after a failure, 126 or 127 if it could not be executed
        message: {type: string, description: "What DSec has to say about its end, if anything"}
        limits_hit: {type: array, items: {type: string, enum: [memory, pids, disk, output]}}
        duration_seconds: {type: number, description: Pauses do not count}
        cpu_seconds: {type: number, description: "Of all that it started, and in a session of earlier commands' jobs too"}
        peak_memory_bytes: {type: integer, description: "The most that the sandbox held meanwhile, without page cache, or that one of its processes did"}
        store_wait_seconds: {type: number, description: How much of its duration went to waiting for the store}
        shell_replaced: {type: boolean, description: "Its session's shell was gone, so it ran in a new one"}
        stdout: {type: string}
        stdout_base64: {type: string}
        stderr: {type: string}
        stderr_base64: {type: string}
        truncated: {type: boolean, description: "A stream passed the limit. A line in it marks what was omitted"}
        omitted:
          type: object
          description: By stream, where its middle was cut
          additionalProperties:
            type: object
            required: [offset, bytes]
            properties: {offset: {type: integer}, bytes: {type: integer}}
        files: {type: array, items: {$ref: "#/components/schemas/File"}}
    Event:
      type: object
      description: |
        `started` comes first and `ended` last, each with `command`, which has no stdout or stderr.
        A stream that stops sooner was cut. `waiting` is sent when all is quiet. An `offset` beyond the
        bytes so far means that some were omitted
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
        seq: {type: integer, description: "From 1, with no gap"}
        time: {type: string, format: date-time}
        type:
          type: string
          enum: [created, command, result, session_closed, upload, fault, paused, resumed, network, committed, forked, moving, stayed, moved, unkeyed, failed, removed]
        format: {type: integer, description: "In created: the log's version, 1"}
        sandbox: {$ref: "#/components/schemas/Sandbox"}
        internal: {type: string, description: How the node finds the sandbox again. It means nothing to a client}
        number: {type: integer, description: In command}
        started_at: {type: string, format: date-time, description: In command}
        snapshot: {$ref: "#/components/schemas/Snapshot"}
        copies: {type: array, items: {type: string}, description: In forked}
        request: {$ref: "#/components/schemas/CommandRequest"}
        result: {$ref: "#/components/schemas/Command"}
        session: {type: string, description: In session_closed}
        sessions: {type: object, additionalProperties: {type: string}, description: "In created, for a fork: the user of each session that its original had"}
        path: {type: string, description: In upload}
        bytes: {type: integer, description: In upload}
        move: {type: string, description: "In moving and moved: which attempt"}
        node: {type: string, description: "In moving and moved: where to"}
        kept_processes: {type: boolean, description: In moved}
        reason: {type: string, description: "In fault, stayed, unkeyed, failed and removed"}
