openapi: 3.0.3
info:
  title: gputld
  version: "1"
  description: >-
    The metrics port serves the GET routes. The API port and the socket serve all, and the socket needs no token.
    Answers may gain fields. An error is an Error, as is the answer to a wrong method (405) or an unknown route (404).
  license: {name: MIT}
servers:
  - url: /
paths:
  /:
    get:
      operationId: page
      summary: The status page.
      responses:
        "200": {description: OK, content: {text/html: {}}}
  /metrics:
    get:
      operationId: metrics
      summary: Metrics, in a format of Prometheus.
      parameters:
        - {name: "collect[]", in: query, description: Only these groups of metrics., schema: {type: array, items: {type: string}}}
      responses:
        "200": {description: OK, content: {text/plain: {}}}
        "400": {$ref: "#/components/responses/BadRequest"}
  /health:
    get:
      operationId: health
      summary: 200 while gputld serves, whatever the GPUs do.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}
  /api/v1/openapi.yaml:
    get:
      operationId: openAPI
      summary: This file.
      responses:
        "200": {description: OK, content: {application/yaml: {}}}
  /api/v1/gpus:
    get:
      operationId: listGPUs
      summary: All GPUs, freshly read and judged.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GPUList"}}}}
  /api/v1/gpus/{id}:
    get:
      operationId: getGPU
      summary: One GPU, freshly read and judged.
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GPU"}}}}
        "404": {$ref: "#/components/responses/NotFound"}
  /api/v1/healthchecks:
    get:
      operationId: listChecks
      summary: The checks, with the settings in force.
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/CheckList"}}}}
  /api/v1/proof:
    get:
      operationId: proveToken
      summary: Shows that the server has the token, so that a client need not send it to a stranger. Not on the metrics port.
      parameters:
        - {name: nonce, in: query, required: true, description: Random text., schema: {type: string}}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [proof]
                properties:
                  proof: {type: string, description: "The HMAC-SHA256 in hex, by the token, of the listener's address, a space and the nonce."}
        "404": {$ref: "#/components/responses/NotFound"}
  /api/v1/events:
    get:
      operationId: listEvents
      summary: Xids and SXids, newest first.
      parameters:
        - {name: gpu, in: query, description: "Only this GPU, by any id.", schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: before, in: query, description: The "next" of the page before., schema: {type: integer, minimum: 1}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/EventPage"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
  /api/v1/register:
    post:
      operationId: register
      summary: Register a GPU, or update its registration.
      security: [{token: []}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RegisterRequest"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GPU"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "507": {$ref: "#/components/responses/NotStored"}
  /api/v1/unregister/{id}:
    delete:
      operationId: unregister
      summary: Remove a registration. The GPU need not be there.
      parameters: [{$ref: "#/components/parameters/id"}]
      security: [{token: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GPU"}}}}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "507": {$ref: "#/components/responses/NotStored"}
  /api/v1/optimize:
    get:
      operationId: plan
      summary: The policy's advice as a plan, and the record of changes.
      parameters:
        - {name: gpu, in: query, description: "Only this GPU, by any id.", schema: {type: string}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Optimization"}}}}
        "404": {$ref: "#/components/responses/NotFound"}
  /api/v1/optimize/apply:
    post:
      operationId: apply
      summary: Make the planned changes. Each step has its own outcome.
      security: [{token: []}]
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: "#/components/schemas/OptimizeRequest"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Optimization"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/NotAllowed"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /api/v1/optimize/revert:
    post:
      operationId: revert
      summary: Restore the settings from before their first change.
      security: [{token: []}]
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: "#/components/schemas/OptimizeRequest"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Optimization"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/NotAllowed"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "507": {$ref: "#/components/responses/NotStored"}
  /api/v1/clear/{id}:
    post:
      operationId: clear
      summary: End findings after a repair. The id can also be "node".
      parameters: [{$ref: "#/components/parameters/id"}]
      security: [{token: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GPUList"}}}}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "507": {$ref: "#/components/responses/NotStored"}
  /api/v1/forget/{id}:
    post:
      operationId: forget
      summary: Drop all that is known of a missing GPU, its registration too.
      parameters: [{$ref: "#/components/parameters/id"}]
      security: [{token: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GPUList"}}}}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "507": {$ref: "#/components/responses/NotStored"}
  /api/v1/pause:
    post:
      operationId: pause
      summary: Let go of the driver.
      security: [{token: []}]
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: "#/components/schemas/PauseRequest"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Pause"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /api/v1/resume:
    post:
      operationId: resume
      summary: End a pause.
      security: [{token: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/Pause"}}}}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
  /api/v1/slurm/refresh:
    post:
      operationId: slurmRefresh
      summary: For the Slurm hooks. Read the prolog's records anew, and then the GPUs.
      security: [{token: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GPUList"}}}}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
  /api/v1/slurm/summary/{job}:
    post:
      operationId: slurmSummary
      summary: For the epilog. Take a last reading, and add up what a job did with its GPUs.
      security: [{token: []}]
      parameters: [{name: job, in: path, required: true, schema: {type: string}}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/JobUsage"}}}}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
  /api/v1/slurm/outcome:
    post:
      operationId: slurmOutcome
      summary: For the Slurm hooks. Set gpu_slurm_drain_refused.
      security: [{token: []}]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/SlurmOutcome"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/SlurmOutcome"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
  /api/v1/sim/fault/{id}:
    post:
      operationId: simFault
      summary: Break a simulated GPU.
      parameters: [{$ref: "#/components/parameters/id"}]
      security: [{token: []}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/FaultRequest"}}}
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GPUList"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
  /api/v1/sim/heal/{id}:
    post:
      operationId: simHeal
      summary: End a simulated GPU's faults.
      parameters: [{$ref: "#/components/parameters/id"}]
      security: [{token: []}]
      responses:
        "200": {description: OK, content: {application/json: {schema: {$ref: "#/components/schemas/GPUList"}}}}
        "401": {$ref: "#/components/responses/NoToken"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
components:
  securitySchemes:
    token: {type: apiKey, in: header, name: X-Gputl-Token, description: The file "token" in gputld's state folder.}
  parameters:
    id: {name: id, in: path, required: true, description: "An index, a UUID or a PCI address.", schema: {type: string}}
  responses:
    BadRequest:
      description: Bad JSON, an unknown field, or a value that is missing or past its limit.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NoToken:
      description: The token is missing or wrong.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NotAllowed:
      description: gputld was not started with --policy.allow-apply.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NotFound:
      description: No such GPU or registration. Also any change on the metrics port.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Conflict:
      description: The GPU or the driver is in no state for this.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    TooLarge:
      description: The body is over 16 KiB.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NotStored:
      description: The state folder cannot be used.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    State: {type: string, enum: [healthy, degraded, unknown, unhealthy]}
    Action: {type: string, enum: [none, restart_app, check_driver, reset_gpu, reboot_node, inspect_hardware, replace_gpu]}
    ID:
      description: An index, a UUID or a PCI address.
      oneOf: [{type: integer}, {type: string}]
    Readings:
      type: object
      description: >-
        A key is its metric's name without gpu_ and _total, in the same unit. A value is a number, null if it is
        absent, or an object with a level for each label.
      additionalProperties: true
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string}
    Health:
      type: object
      required: [status, state, action, paused]
      properties:
        status: {type: string}
        state: {$ref: "#/components/schemas/State"}
        action: {$ref: "#/components/schemas/Action"}
        paused: {type: boolean}
    GPUList:
      type: object
      required: [driver, node, gpus]
      properties:
        hostname: {type: string}
        driver: {$ref: "#/components/schemas/Driver"}
        node: {$ref: "#/components/schemas/Verdict"}
        gpus: {type: array, items: {$ref: "#/components/schemas/GPU"}}
        policy: {$ref: "#/components/schemas/Policy"}
        store_error: {type: string, description: "Why findings are not being stored."}
        registration_store_error: {type: string, description: "Why registrations cannot be read or stored."}
    Driver:
      type: object
      required: [up, paused, source, saved, version, cuda_version, error]
      properties:
        up: {type: boolean}
        paused: {type: boolean}
        source: {type: string, description: "nvml, smi or sim."}
        saved: {type: boolean, description: "The readings are from a saved report."}
        version: {type: string}
        cuda_version: {type: string}
        error: {allOf: [{$ref: "#/components/schemas/DriverError"}], nullable: true}
    DriverError:
      type: object
      required: [reason, message]
      properties:
        reason: {type: string, enum: [library_not_found, driver_not_loaded, version_mismatch, no_permission, timeout, other]}
        message: {type: string}
    GPU:
      type: object
      required: [index, uuid, model, pci_bus_id, architecture, minor, numa_node, serial, vbios_version, up, status, health, readings, mig_instances, processes, workloads, registration]
      properties:
        index: {type: integer, nullable: true}
        uuid: {type: string}
        model: {type: string}
        pci_bus_id: {type: string}
        architecture: {type: string}
        minor: {type: integer, nullable: true}
        numa_node: {type: integer, nullable: true}
        serial: {type: string}
        vbios_version: {type: string}
        up: {type: boolean}
        status: {type: string, enum: [up, lost, hung, failed, missing, no_permission, no_driver, paused]}
        status_detail: {type: string}
        health: {$ref: "#/components/schemas/Verdict"}
        readings: {$ref: "#/components/schemas/Readings"}
        mig_instances: {type: array, items: {$ref: "#/components/schemas/MIGInstance"}}
        processes: {type: array, items: {$ref: "#/components/schemas/Process"}, nullable: true, description: "Null where they are not known or not shown."}
        workloads: {type: array, items: {$ref: "#/components/schemas/Workload"}}
        nvlink_peers: {type: array, items: {type: string}, description: "PCI addresses to which links lead with no NVSwitch between."}
        registration: {allOf: [{$ref: "#/components/schemas/Registration"}], nullable: true}
        policy: {$ref: "#/components/schemas/Outcome"}
        warnings: {type: array, items: {type: string}, description: "Only in the answers of register and unregister."}
    Verdict:
      type: object
      required: [state, action, findings]
      properties:
        state: {$ref: "#/components/schemas/State"}
        action: {$ref: "#/components/schemas/Action"}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        shadow_findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
    Finding:
      type: object
      required: [check, state, action, reason, message]
      properties:
        check: {type: string}
        state: {$ref: "#/components/schemas/State"}
        action: {$ref: "#/components/schemas/Action"}
        reason: {type: string}
        message: {type: string}
        since: {type: string, format: date-time}
        lines: {type: array, items: {type: string}}
    MIGInstance:
      type: object
      required: [gpu_instance, profile, devices, readings]
      properties:
        gpu_instance: {type: integer}
        profile: {type: string}
        devices: {type: array, items: {$ref: "#/components/schemas/MIGDevice"}}
        readings: {$ref: "#/components/schemas/Readings"}
    MIGDevice:
      type: object
      required: [compute_instance, uuid]
      properties:
        compute_instance: {type: integer}
        uuid: {type: string}
    Process:
      type: object
      required: [pid, name, gpu_instance, memory_used_bytes, utilization_ratio]
      properties:
        pid: {type: integer}
        name: {type: string}
        gpu_instance: {type: integer, nullable: true}
        memory_used_bytes: {type: number, nullable: true}
        utilization_ratio: {type: number, nullable: true}
    Workload:
      type: object
      required: [kind, gpu_instance, allocated, memory_used_bytes, utilization_ratio]
      properties:
        kind: {type: string, enum: [pod, slurm, container, user]}
        namespace: {type: string}
        pod: {type: string}
        container: {type: string}
        slurm_job: {type: string}
        user: {type: string}
        account: {type: string}
        partition: {type: string}
        gpu_instance: {type: integer, nullable: true}
        allocated: {type: boolean, description: "A scheduler gave it the GPU."}
        memory_used_bytes: {type: number, nullable: true}
        utilization_ratio: {type: number, nullable: true}
    Registration:
      type: object
      required: [name, pool, tags]
      properties:
        name: {type: string}
        pool: {type: string}
        tags: {type: array, items: {type: string}}
    RegisterRequest:
      type: object
      description: What is left out or null stays as it is. What is empty is removed.
      required: [gpu_id]
      properties:
        gpu_id: {$ref: "#/components/schemas/ID"}
        name: {type: string, nullable: true, maxLength: 256}
        pool: {type: string, nullable: true, maxLength: 64}
        tags: {type: array, items: {type: string}, nullable: true, maxItems: 32, description: "Each has 1 to 64 characters, and no comma."}
    Policy:
      type: object
      description: Absent with no --policy.dir.
      required: [pools]
      properties:
        error: {type: string, description: "Why the folder is not in force."}
        pools: {type: array, items: {$ref: "#/components/schemas/Pool"}}
        failures: {type: array, items: {$ref: "#/components/schemas/Failure"}}
    Pool:
      type: object
      required: [name, description, members]
      properties:
        name: {type: string}
        description: {type: string}
        members: {type: array, items: {type: string}, description: "UUIDs of the eligible GPUs, best first."}
    Failure:
      type: object
      required: [rule, count, error, time]
      properties:
        rule: {type: string}
        count: {type: integer}
        error: {type: string}
        time: {type: string, format: date-time}
    Outcome:
      type: object
      required: [pools, advice]
      properties:
        pools: {type: array, items: {$ref: "#/components/schemas/Admission"}}
        advice: {type: array, items: {$ref: "#/components/schemas/Advice"}}
    Admission:
      type: object
      required: [pool, eligible, reasons]
      properties:
        pool: {type: string}
        eligible: {type: boolean}
        reasons: {type: array, items: {type: string}}
    Advice:
      type: object
      required: [rule, message, settings]
      properties:
        rule: {type: string}
        message: {type: string}
        settings: {$ref: "#/components/schemas/Settings"}
    Settings:
      type: object
      properties:
        power_limit_watts: {type: number}
        persistence_mode: {type: boolean}
        locked_clocks: {$ref: "#/components/schemas/ClockRange"}
    ClockRange:
      type: object
      description: Two zeros mean unlocked.
      required: [min_hertz, max_hertz]
      properties:
        min_hertz: {type: number}
        max_hertz: {type: number}
    OptimizeRequest:
      type: object
      properties:
        gpu_id: {$ref: "#/components/schemas/ID"}
    Optimization:
      type: object
      required: [allow_apply, steps, standing, history]
      properties:
        allow_apply: {type: boolean}
        steps: {type: array, items: {$ref: "#/components/schemas/Step"}}
        standing: {type: array, items: {$ref: "#/components/schemas/Step"}, description: "What a revert would take back."}
        history: {type: array, items: {$ref: "#/components/schemas/Step"}, description: "The latest 1,000 changes, oldest first."}
    Step:
      type: object
      required: [uuid, rule, message, setting, from, to, status, note]
      properties:
        uuid: {type: string}
        rule: {type: string}
        message: {type: string}
        setting: {type: string, description: "The key that from and to have."}
        from: {$ref: "#/components/schemas/Settings"}
        to: {$ref: "#/components/schemas/Settings"}
        status: {type: string, enum: [planned, unchanged, skipped, applied, reverted, failed, unconfirmed]}
        note: {type: string}
        time: {type: string, format: date-time}
    CheckList:
      type: object
      required: [checks]
      properties:
        checks: {type: array, items: {$ref: "#/components/schemas/Check"}}
    Check:
      type: object
      required: [name, description, settings, rationale, enabled, shadow]
      properties:
        name: {type: string}
        description: {type: string}
        settings: {type: object, additionalProperties: {type: number}}
        rationale: {type: object, additionalProperties: {type: string}}
        enabled: {type: boolean}
        shadow: {type: boolean}
    EventPage:
      type: object
      required: [events]
      properties:
        events: {type: array, items: {$ref: "#/components/schemas/Event"}}
        next: {type: integer}
    Event:
      type: object
      required: [id, kind, code, uuid, pci_bus_id, gpu_instance, state, action, meaning, origin, pid, process, line]
      properties:
        id: {type: integer}
        time: {type: string, format: date-time}
        kind: {type: string, enum: [xid, sxid]}
        code: {type: integer}
        uuid: {type: string}
        pci_bus_id: {type: string}
        gpu_instance: {type: integer, nullable: true}
        state: {$ref: "#/components/schemas/State"}
        action: {$ref: "#/components/schemas/Action"}
        meaning: {type: string}
        workloads: {type: array, items: {$ref: "#/components/schemas/Holder"}, description: "Those that it hit, or may have."}
        origin: {type: string, enum: [driver, kernel, log]}
        pid: {type: integer, nullable: true}
        process: {type: string}
        line: {type: string}
    PauseRequest:
      type: object
      properties:
        seconds: {type: number, minimum: 1, maximum: 86400, default: 600}
    Pause:
      type: object
      required: [paused]
      properties:
        paused: {type: boolean}
        until: {type: string, format: date-time}
    FaultRequest:
      type: object
      required: [kind]
      properties:
        kind: {type: string, description: "Such as lost, hang or xid:79."}
    Holder:
      type: object
      required: [kind]
      properties:
        kind: {type: string, enum: [pod, slurm, container, user]}
        namespace: {type: string}
        pod: {type: string}
        container: {type: string}
        slurm_job: {type: string}
        user: {type: string}
        account: {type: string}
        partition: {type: string}
    SlurmOutcome:
      type: object
      properties:
        drain_refused: {type: boolean}
    JobUsage:
      type: object
      required: [job, seconds, gpus]
      properties:
        job: {type: string}
        since: {type: string, format: date-time, description: When gputld first saw it.}
        seconds: {type: number}
        gpus: {type: array, items: {$ref: "#/components/schemas/GPUUsage"}}
    GPUUsage:
      type: object
      required: [index, uuid, gpu_instance, utilization_ratio, peak_memory_bytes, energy_joules, xids]
      properties:
        index: {type: integer, nullable: true}
        uuid: {type: string}
        gpu_instance: {type: integer, nullable: true}
        utilization_ratio: {type: number, nullable: true}
        peak_memory_bytes: {type: number, nullable: true}
        energy_joules: {type: number, nullable: true, description: Null if the GPU was shared or sliced.}
        xids: {type: object, additionalProperties: {type: integer}}
        sxids: {type: object, additionalProperties: {type: integer}, description: Fatal NVSwitch errors during the job. Absent if there were none.}
