openapi: 3.0.3
info:
  title: Amend
  version: "1"
  license: {name: MIT}
  description: |
    A merge queue for live configuration. Name one variable or probe; Amend records the request, queues it behind
    the others for that workload, applies it to a fresh read, proves the workload healthy, and undoes it if not.

    Errors are RFC 9457 problems with a stable `code`. Replies may gain fields, and `state`, `code` and `type`
    may gain values, so ignore what you do not know. A request body is at most 1 MiB.
servers:
  - url: /
security:
  - bearer: []
tags:
  - {name: changes, description: Ask for a change and follow it.}
  - {name: rollouts, description: "One change on many targets, in waves."}
  - {name: targets, description: The workloads that can be changed.}
  - {name: history, description: "Blame, the past, and outside edits."}
  - {name: log, description: The append-only record of what happened.}
  - {name: controls, description: For operators. Each is an event.}
  - {name: hooks, description: Inbound webhooks.}
  - {name: service, description: These need no token and name no target.}

paths:
  /v1/changes:
    post:
      tags: [changes]
      operationId: submitChange
      summary: Submit a change
      description: A change is all or nothing. Once it is answered it is committed, and it will reach a final state.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/Prefer"
      requestBody: {$ref: "#/components/requestBodies/ChangeBody"}
      responses:
        "200": {$ref: "#/components/responses/ChangeDone"}
        "202": {$ref: "#/components/responses/ChangeUnderWay"}
        default: {$ref: "#/components/responses/Refused"}
    get:
      tags: [changes]
      operationId: listChanges
      summary: List changes, newest first
      parameters:
        - {name: target, in: query, description: "A reference, an id, a short name, or a pattern with `*` over references or names.", schema: {type: string}}
        - {name: q, in: query, description: "Words that must all be in the reason.", schema: {type: string, maxLength: 200}}
        - {name: label, in: query, description: "NAME=VALUE.", schema: {type: array, maxItems: 16, items: {type: string}}}
        - {name: format, in: query, x-go-type-skip-optional-pointer: false, description: "Stream every result in this format, instead of one page.", schema: {type: string, enum: [csv, jsonl]}}
        - {name: name, in: query, description: A variable or a probe that the change names., schema: {type: string}}
        - {name: actor, in: query, description: An actor's name or id., schema: {type: string}}
        - {name: state, in: query, x-go-type-skip-optional-pointer: false, schema: {$ref: "#/components/schemas/State"}}
        - {name: since, in: query, x-go-type-skip-optional-pointer: false, description: Accepted at or after this time., schema: {type: string, format: date-time}}
        - {name: until, in: query, x-go-type-skip-optional-pointer: false, description: Accepted before this time., schema: {type: string, format: date-time}}
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page of changes, or with `format` all of them.
          content: {application/json: {schema: {$ref: "#/components/schemas/ChangeList"}}, text/csv: {}, application/jsonl: {}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/changes/{id}:
    get:
      tags: [changes]
      operationId: getChange
      summary: Read a change
      parameters:
        - $ref: "#/components/parameters/ChangeID"
        - $ref: "#/components/parameters/Prefer"
      responses:
        "200":
          description: The change.
          content: {application/json: {schema: {$ref: "#/components/schemas/Change"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/changes/{id}/cancel:
    post:
      tags: [changes]
      operationId: cancelChange
      summary: Cancel a change
      description: |
        One that is queued ends at once. One that has been written is rolled back without waiting for its health gate,
        and then ends `cancelled`. Cancelling twice is harmless; a change that has ended otherwise answers 409.
      parameters:
        - $ref: "#/components/parameters/ChangeID"
        - $ref: "#/components/parameters/Prefer"
      requestBody: {$ref: "#/components/requestBodies/NoteBody"}
      responses:
        "200": {$ref: "#/components/responses/ChangeDone"}
        "202": {$ref: "#/components/responses/ChangeUnderWay"}
        default: {$ref: "#/components/responses/Refused"}

  /v1/changes/{id}/revert:
    post:
      tags: [changes]
      operationId: revertChange
      summary: Undo a change with a new one
      description: The new change undoes only that one, and ends `conflict` if what it edited has changed since, unless forced.
      parameters:
        - $ref: "#/components/parameters/ChangeID"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody: {$ref: "#/components/requestBodies/RevertBody"}
      responses:
        "200": {$ref: "#/components/responses/ChangeDone"}
        "202": {$ref: "#/components/responses/ChangeUnderWay"}
        default: {$ref: "#/components/responses/Refused"}

  /v1/changes/{id}/revert/plan:
    post:
      tags: [changes]
      operationId: planRevert
      summary: See what a revert would do
      parameters:
        - $ref: "#/components/parameters/ChangeID"
      requestBody: {$ref: "#/components/requestBodies/RevertBody"}
      responses:
        "200":
          description: What would change.
          content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/changes/{id}/approve:
    post:
      tags: [changes]
      operationId: approveChange
      summary: Approve someone else's change
      description: The last approval queues it. The old values in its `diff` then become what its operations `expect`.
      parameters:
        - $ref: "#/components/parameters/ChangeID"
        - $ref: "#/components/parameters/Prefer"
      requestBody: {$ref: "#/components/requestBodies/NoteBody"}
      responses:
        "200": {$ref: "#/components/responses/ChangeDone"}
        "202": {$ref: "#/components/responses/ChangeUnderWay"}
        default: {$ref: "#/components/responses/Refused"}

  /v1/changes/{id}/reject:
    post:
      tags: [changes]
      operationId: rejectChange
      summary: Reject a change that awaits approval
      parameters:
        - $ref: "#/components/parameters/ChangeID"
      requestBody: {$ref: "#/components/requestBodies/NoteBody"}
      responses:
        "200": {$ref: "#/components/responses/ChangeDone"}
        default: {$ref: "#/components/responses/Refused"}

  /v1/changes/{id}/extend:
    post:
      tags: [changes]
      operationId: extendChange
      summary: Move the time at which a change expires
      description: |
        If the change needed approval, this takes an approver other than its author.
      parameters:
        - $ref: "#/components/parameters/ChangeID"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Extension"}}}
      responses:
        "200":
          description: The change.
          content: {application/json: {schema: {$ref: "#/components/schemas/Change"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/changes/{id}/keep:
    post:
      tags: [changes]
      operationId: keepChange
      summary: Keep a change that was to expire
      description: |
        If the change needed approval, this takes an approver other than its author.
      parameters:
        - $ref: "#/components/parameters/ChangeID"
      requestBody: {$ref: "#/components/requestBodies/NoteBody"}
      responses:
        "200":
          description: The change.
          content: {application/json: {schema: {$ref: "#/components/schemas/Change"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/plans:
    post:
      tags: [changes]
      operationId: planChange
      summary: See what a change would do
      description: |
        Applies a change to a live read and writes nothing. It answers with the problem that the change would meet,
        if any. An operation on a masked value is always in the diff, so that a plan cannot confirm a guess.
      parameters:
        - $ref: "#/components/parameters/IfMatch"
      requestBody: {$ref: "#/components/requestBodies/ChangeBody"}
      responses:
        "200":
          description: What would change.
          content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/rollouts:
    post:
      tags: [rollouts]
      operationId: submitRollout
      summary: Make one change on many targets
      description: "Its targets are fixed now, and each must be the caller's to change. Each gets an ordinary change when its turn comes."
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody: {$ref: "#/components/requestBodies/RolloutBody"}
      responses:
        "200": {$ref: "#/components/responses/RolloutMade"}
        "202": {$ref: "#/components/responses/RolloutMade"}
        default: {$ref: "#/components/responses/Refused"}
    get:
      tags: [rollouts]
      operationId: listRollouts
      summary: List rollouts, newest first
      parameters:
        - {name: state, in: query, x-go-type-skip-optional-pointer: false, schema: {$ref: "#/components/schemas/RolloutState"}}
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page of rollouts.
          content: {application/json: {schema: {$ref: "#/components/schemas/RolloutList"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/rollouts/plan:
    post:
      tags: [rollouts]
      operationId: planRollout
      summary: See what a rollout would do to each target
      requestBody: {$ref: "#/components/requestBodies/RolloutBody"}
      responses:
        "200":
          description: What would change.
          content: {application/json: {schema: {$ref: "#/components/schemas/RolloutPlan"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/rollouts/{id}:
    get:
      tags: [rollouts]
      operationId: getRollout
      summary: Read a rollout
      parameters:
        - $ref: "#/components/parameters/RolloutID"
        - $ref: "#/components/parameters/Prefer"
      responses:
        "200":
          description: The rollout.
          content: {application/json: {schema: {$ref: "#/components/schemas/Rollout"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/rollouts/{id}/targets:
    get:
      tags: [rollouts]
      operationId: listRolloutTargets
      summary: List a rollout's targets, in order
      parameters:
        - $ref: "#/components/parameters/RolloutID"
        - {name: state, in: query, description: Only those in one of these states., schema: {type: array, maxItems: 10, items: {type: string}}}
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page of targets.
          content: {application/json: {schema: {$ref: "#/components/schemas/RolloutTargetList"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/rollouts/{id}/plan:
    get:
      tags: [rollouts]
      operationId: getRolloutPlan
      summary: See what a rollout would now do to the targets that it has not reached
      parameters:
        - $ref: "#/components/parameters/RolloutID"
      responses:
        "200":
          description: What would change.
          content: {application/json: {schema: {$ref: "#/components/schemas/RolloutPlan"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/rollouts/{id}/revert:
    post:
      tags: [rollouts]
      operationId: revertRollout
      summary: Undo a rollout that has ended with a new one
      parameters:
        - $ref: "#/components/parameters/RolloutID"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody: {$ref: "#/components/requestBodies/RolloutRevertBody"}
      responses:
        "200": {$ref: "#/components/responses/RolloutMade"}
        "202": {$ref: "#/components/responses/RolloutMade"}
        default: {$ref: "#/components/responses/Refused"}

  /v1/rollouts/{id}/revert/plan:
    post:
      tags: [rollouts]
      operationId: planRolloutRevert
      summary: See what reverting a rollout would do
      parameters:
        - $ref: "#/components/parameters/RolloutID"
      requestBody: {$ref: "#/components/requestBodies/RolloutRevertBody"}
      responses:
        "200":
          description: What would change.
          content: {application/json: {schema: {$ref: "#/components/schemas/RolloutPlan"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/rollouts/{id}/extend:
    post:
      tags: [rollouts]
      operationId: extendRollout
      summary: Move the time at which a rollout's changes expire
      parameters:
        - $ref: "#/components/parameters/RolloutID"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Extension"}}}
      responses:
        "200":
          description: The rollout.
          content: {application/json: {schema: {$ref: "#/components/schemas/Rollout"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/rollouts/{id}/keep:
    post:
      tags: [rollouts]
      operationId: keepRollout
      summary: Keep a rollout's changes that were to expire
      parameters:
        - $ref: "#/components/parameters/RolloutID"
      requestBody: {$ref: "#/components/requestBodies/NoteBody"}
      responses:
        "200":
          description: The rollout.
          content: {application/json: {schema: {$ref: "#/components/schemas/Rollout"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/rollouts/{id}/{action}:
    post:
      tags: [rollouts]
      operationId: steerRollout
      summary: Pause, resume, cancel, approve or reject a rollout
      description: "After a pause or a cancel no further write begins. Changes that have been written run to their end."
      parameters:
        - $ref: "#/components/parameters/RolloutID"
        - {name: action, in: path, required: true, schema: {type: string, enum: [pause, resume, cancel, approve, reject]}}
      requestBody: {$ref: "#/components/requestBodies/NoteBody"}
      responses:
        "200":
          description: The rollout.
          content: {application/json: {schema: {$ref: "#/components/schemas/Rollout"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets:
    get:
      tags: [targets]
      operationId: listTargets
      summary: List known targets by name
      description: These were discovered, or named by a change. The platform is not called.
      parameters:
        - {name: q, in: query, description: "A part of the reference, in any letter case.", schema: {type: string}}
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page of targets.
          content: {application/json: {schema: {$ref: "#/components/schemas/TargetList"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/variables:
    get:
      tags: [targets]
      operationId: findVariables
      summary: Search the fleet
      description: |
        It searches the last known state of every target that the caller may see, and calls no platform. A pattern must fit the whole text, and `*` stands for anything.
        A masked value is looked at only for a caller with the right `reveal`, which is an event, and is never shown.
      parameters:
        - {name: name, in: query, description: "A pattern of variables' names.", schema: {type: string, maxLength: 1024}}
        - {name: value, in: query, x-go-type-skip-optional-pointer: false, allowEmptyValue: true, description: A pattern of literal values., schema: {type: string, maxLength: 4096}}
        - {name: target, in: query, description: "One target, or a pattern as in the access file.", schema: {type: string, maxLength: 1024}}
        - {name: secret, in: query, description: Find what uses the secrets whose names fit this pattern., schema: {type: string, maxLength: 1024}}
        - {name: probe, in: query, description: "Find the probes whose name, path or command fits this pattern.", schema: {type: string, maxLength: 1024}}
        - {name: tag, in: query, description: "`NAME=PATTERN`, which a tag or a label of the target must fit.", schema: {type: array, maxItems: 50, items: {type: string, pattern: "^[^=]+="}}}
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: "A page of matches, in order of target."
          content: {application/json: {schema: {$ref: "#/components/schemas/MatchList"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/comparison:
    get:
      tags: [targets]
      operationId: compareEnvironments
      summary: Put environments side by side
      description: |
        Targets are paired by their names without the words for an environment, so `shop-staging` pairs with `shop-prod`.
        It uses the last known states, and does not compare masked values.
      parameters:
        - name: env
          in: query
          required: true
          description: "A value of the tag or label `by`, or a pattern of targets if it has a `*`."
          schema: {type: array, minItems: 2, maxItems: 10, items: {type: string, minLength: 1, maxLength: 1024}}
          example: [staging, prod]
        - {name: by, in: query, description: The default is `env`., schema: {type: string, maxLength: 512}}
        - {name: name, in: query, description: Only the pairing with this name., schema: {type: string, maxLength: 2048}}
        - {name: all, in: query, description: Also give the rows that are the same everywhere., schema: {type: boolean}}
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page of pairings.
          content: {application/json: {schema: {$ref: "#/components/schemas/PairingList"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/secrets/{name}/users:
    get:
      tags: [targets]
      operationId: listSecretUsers
      summary: List the targets that use a secret
      description: They are those that the selector `usesSecret` finds, from the platforms' lists as they are now.
      parameters:
        - {name: name, in: path, required: true, schema: {type: string, maxLength: 253}}
      responses:
        "200":
          description: All of them, in order of reference.
          content: {application/json: {schema: {$ref: "#/components/schemas/TargetList"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}:
    get:
      tags: [targets]
      operationId: getTarget
      summary: Read a target's variables and probes, live or in the past
      parameters:
        - $ref: "#/components/parameters/TargetID"
        - {name: at, in: query, x-go-type-skip-optional-pointer: false, description: "Read it as it was last seen at this time.", schema: {type: string, format: date-time}}
      responses:
        "200":
          description: The target as the platform shows it now.
          headers:
            ETag:
              description: Changes only when a variable or a probe does. Send it back as `If-Match`.
              required: true
              schema: {type: string}
          content: {application/json: {schema: {$ref: "#/components/schemas/LiveTarget"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/health:
    get:
      tags: [targets]
      operationId: getTargetHealth
      summary: See whether a target is healthy now
      parameters:
        - $ref: "#/components/parameters/TargetID"
      responses:
        "200":
          description: The health of its newest revision.
          content: {application/json: {schema: {$ref: "#/components/schemas/TargetHealth"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/env:
    post:
      tags: [changes]
      operationId: importEnv
      summary: Make a change from a file of variables
      description: "It takes a .env file, appsettings.json, local.settings.json, or a JSON list of names and values, all as text."
      parameters:
        - $ref: "#/components/parameters/TargetID"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/Prefer"
        - {name: container, in: query, schema: {type: string, maxLength: 253}}
        - {name: reason, in: query, schema: {$ref: "#/components/schemas/Reason"}}
        - {name: prune, in: query, description: Also remove the container's variables that the file lacks., schema: {type: boolean}}
      requestBody:
        required: true
        content: {text/plain: {schema: {type: string}, example: "LOG_LEVEL=debug\nREGION=West Europe\n"}}
      responses:
        "200": {$ref: "#/components/responses/ChangeDone"}
        "202": {$ref: "#/components/responses/ChangeUnderWay"}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/promote:
    post:
      tags: [changes]
      operationId: promoteTarget
      summary: Make a target's variables and probes like another's
      description: |
        It makes an ordinary change, which expects the old values that it was worked out from.
      parameters:
        - $ref: "#/components/parameters/TargetID"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PromoteRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/ChangeDone"}
        "202": {$ref: "#/components/responses/ChangeUnderWay"}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/promote/plan:
    post:
      tags: [changes]
      operationId: planPromotion
      summary: See what a promotion would do
      parameters:
        - $ref: "#/components/parameters/TargetID"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PromoteRequest"}}}
      responses:
        "200":
          description: "What would change, and what is left out."
          content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/reveal:
    post:
      tags: [targets]
      operationId: revealValue
      summary: Read one masked value
      description: It needs the right `reveal`, and is an event.
      parameters:
        - $ref: "#/components/parameters/TargetID"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RevealRequest"}}}
      responses:
        "200":
          description: The live value, or the proposed one.
          content: {application/json: {schema: {$ref: "#/components/schemas/Value"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/terraform/owners:
    post:
      tags: [targets]
      operationId: declareTerraform
      summary: Record what Terraform owns
      description: Plans for those targets then warn of its next apply. What is out of scope, or not the caller's to edit, is skipped.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Declaration"}}}
      responses:
        "200":
          description: What became of each resource.
          content: {application/json: {schema: {$ref: "#/components/schemas/Declared"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/whoami:
    get:
      tags: [log]
      operationId: whoAmI
      summary: See how the log would name the caller
      responses:
        "200":
          description: The caller.
          content: {application/json: {schema: {$ref: "#/components/schemas/Actor"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/hooks/{name}:
    post:
      tags: [hooks]
      operationId: receiveHook
      summary: Receive a webhook
      description: The body and its proof are the sender's own, as the hook's `kind` in the access file says. A redelivery gets the same change.
      security: [{hook: []}]
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
      responses:
        "200":
          description: The change, or `ignored` with why an authentic event made none.
          content: {application/json: {schema: {type: object, properties: {ignored: {type: string}}}}}
        "202": {$ref: "#/components/responses/ChangeUnderWay"}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/pause:
    post:
      tags: [controls]
      operationId: pauseTarget
      summary: Pause writing to one target
      description: Changes are still accepted, and a write that is under way is still followed. No new write begins, not even a rollback.
      parameters:
        - $ref: "#/components/parameters/TargetID"
      requestBody: {$ref: "#/components/requestBodies/NoteBody"}
      responses:
        "200":
          description: The target.
          content: {application/json: {schema: {$ref: "#/components/schemas/Target"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/resume:
    post:
      tags: [controls]
      operationId: resumeTarget
      summary: Resume writing to one target
      parameters:
        - $ref: "#/components/parameters/TargetID"
      requestBody: {$ref: "#/components/requestBodies/NoteBody"}
      responses:
        "200":
          description: The target.
          content: {application/json: {schema: {$ref: "#/components/schemas/Target"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/abandon:
    post:
      tags: [controls]
      operationId: abandonWrite
      summary: Give up on a target's open write
      description: Its changes end `failed` with `abandoned`, nothing is undone, and the queue moves on.
      parameters:
        - $ref: "#/components/parameters/TargetID"
      requestBody: {$ref: "#/components/requestBodies/NoteBody"}
      responses:
        "200":
          description: The changes that were abandoned.
          content: {application/json: {schema: {$ref: "#/components/schemas/ChangeList"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/pause:
    post:
      tags: [controls]
      operationId: pauseAll
      summary: Pause writing to all targets
      requestBody: {$ref: "#/components/requestBodies/NoteBody"}
      responses:
        "200":
          description: The new status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/resume:
    post:
      tags: [controls]
      operationId: resumeAll
      summary: Resume writing to all targets
      description: Targets that were paused one by one stay paused.
      requestBody: {$ref: "#/components/requestBodies/NoteBody"}
      responses:
        "200":
          description: The new status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/status:
    get:
      tags: [controls]
      operationId: getStatus
      summary: See whether writing is paused
      responses:
        "200":
          description: The status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/doctor:
    get:
      tags: [controls]
      operationId: getDoctor
      summary: Look at all that a change depends on
      description: It lists every scope, and writes to none. Only an admin of every target is told of the access file, the subscribers and the scopes' names.
      responses:
        "200":
          description: The findings.
          content: {application/json: {schema: {$ref: "#/components/schemas/Checkup"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/trial:
    post:
      tags: [controls]
      operationId: tryTarget
      summary: Try on a scratch app what Amend assumes of its platform
      description: It writes the variable `AMEND_DOCTOR` outside the queue, and leaves it there. It takes an admin, and up to 45 seconds.
      parameters:
        - $ref: "#/components/parameters/TargetID"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TrialRequest"}}}
      responses:
        "200":
          description: What was assumed, beside what was seen.
          content: {application/json: {schema: {$ref: "#/components/schemas/ObservationList"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/history:
    get:
      tags: [history]
      operationId: listHistory
      summary: List changes, rollouts, outside edits and deploys together
      description: What has not ended comes first. The rest is by when it took effect, newest first.
      parameters:
        - {name: target, in: query, description: "A reference, an id, a short name, or a pattern with `*` over references or names.", schema: {type: string}}
        - {name: type, in: query, x-go-type-skip-optional-pointer: false, schema: {$ref: "#/components/schemas/HistoryType"}}
        - {name: id, in: query, description: "A part of a change's or a rollout's id.", schema: {type: string, minLength: 4, maxLength: 30}}
        - {name: q, in: query, description: "Words that must all be in the reason.", schema: {type: string, maxLength: 200}}
        - {name: label, in: query, description: "NAME=VALUE.", schema: {type: array, maxItems: 16, items: {type: string}}}
        - {name: name, in: query, description: "A variable or a probe, in any letter case. `*` stands for anything.", schema: {type: string}}
        - {name: actor, in: query, description: "An actor's name or id, in any letter case. `*` stands for anything.", schema: {type: string}}
        - {name: state, in: query, description: "A change's or a rollout's.", schema: {type: string, pattern: "^(awaiting_approval|scheduled|queued|applying|verifying|running|paused|stopping|succeeded|conflict|failed|rolled_back|cancelled|rejected)$"}}
        - {name: pending, in: query, description: "Only what has not ended, and changes that are to expire.", schema: {type: boolean}}
        - {name: since, in: query, x-go-type-skip-optional-pointer: false, description: "Took effect at or after this time, or has not ended.", schema: {type: string, format: date-time}}
        - {name: until, in: query, x-go-type-skip-optional-pointer: false, description: Took effect before this time., schema: {type: string, format: date-time}}
        - {name: format, in: query, description: "`csv` or `jsonl` streams every result, instead of one page.", schema: {type: string, pattern: "^(csv|jsonl)$"}}
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page of the history, or with `format` all of it. In `jsonl` a change's own fields stand beside its `type` and `time`.
          content: {application/json: {schema: {$ref: "#/components/schemas/History"}}, text/csv: {}, application/jsonl: {}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/events:
    get:
      tags: [log]
      operationId: listEvents
      summary: Read the log, oldest first
      description: Positions start at 1, and have no gaps for a caller who may see everything. To follow the log, pass the last position seen as `after`.
      parameters:
        - {name: Last-Event-ID, in: header, x-go-type-skip-optional-pointer: false, description: Takes the place of `after`., schema: {type: integer, format: int64, minimum: 0}}
        - {name: after, in: query, description: The last position already seen., schema: {type: integer, format: int64, minimum: 0}}
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: "A page of events or, with `Accept: text/event-stream`, a live feed in which each `id` is a position."
          content: {application/json: {schema: {$ref: "#/components/schemas/EventList"}}, text/event-stream: {}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/changes/{id}/timeline:
    get:
      tags: [history]
      operationId: getTimeline
      summary: List a change's steps
      description: "Its own events and those of the writes that carried it, with ARM's correlation ids."
      parameters:
        - $ref: "#/components/parameters/ChangeID"
      responses:
        "200":
          description: The steps.
          content: {application/json: {schema: {$ref: "#/components/schemas/EventList"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/changes/{id}/reapply:
    post:
      tags: [history]
      operationId: reapplyChange
      summary: Make a change again
      description: "For one that an outside edit has undone. Its `expect`s are dropped."
      parameters:
        - $ref: "#/components/parameters/ChangeID"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/ReapplyRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/ChangeDone"}
        "202": {$ref: "#/components/responses/ChangeUnderWay"}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/undo:
    get:
      tags: [history]
      operationId: getUndo
      summary: Find the latest change that is in place
      description: |
        Revert it to undo it or, if it is not done, cancel it. Reverts and what they have undone are passed over.
        The answer is 409 if there is none, or if something is being undone already.
      parameters:
        - $ref: "#/components/parameters/TargetID"
      responses:
        "200":
          description: The change.
          content: {application/json: {schema: {$ref: "#/components/schemas/Undo"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/blame:
    get:
      tags: [history]
      operationId: getBlame
      summary: See who last set each variable and probe
      parameters:
        - $ref: "#/components/parameters/TargetID"
      responses:
        "200":
          description: One entry for each.
          content: {application/json: {schema: {$ref: "#/components/schemas/BlameList"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/diff:
    get:
      tags: [history]
      operationId: getDiff
      summary: Compare two times or two targets
      description: "Between targets, a masked value is always listed unless the caller may reveal both."
      parameters:
        - $ref: "#/components/parameters/TargetID"
        - {name: from, in: query, x-go-type-skip-optional-pointer: false, description: "Take this target as it was then, instead of live.", schema: {type: string, format: date-time}}
        - {name: other, in: query, description: "The target to compare it with. The default is itself.", schema: {type: string}}
        - {name: to, in: query, x-go-type-skip-optional-pointer: false, description: "Take the other as it was then.", schema: {type: string, format: date-time}}
      responses:
        "200":
          description: What differs.
          content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/restore:
    post:
      tags: [history]
      operationId: restoreTarget
      summary: Bring a target back to how it was
      description: "It makes an ordinary change, under the same grants and policies."
      parameters:
        - $ref: "#/components/parameters/TargetID"
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Prefer"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RestoreRequest"}}}
      responses:
        "200": {$ref: "#/components/responses/ChangeDone"}
        "202": {$ref: "#/components/responses/ChangeUnderWay"}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/restore/plan:
    post:
      tags: [history]
      operationId: planRestore
      summary: See what a restore would do
      parameters:
        - $ref: "#/components/parameters/TargetID"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/RestoreRequest"}}}
      responses:
        "200":
          description: What would change.
          content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/targets/{id}/erase:
    post:
      tags: [controls]
      operationId: eraseValues
      summary: Erase stored values
      description: "The target's evidence goes too, since it may quote them. The log and its proofs are untouched. A value that is still live may be stored again, in states that are seen later."
      parameters:
        - $ref: "#/components/parameters/TargetID"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/EraseRequest"}}}
      responses:
        "200":
          description: How many were erased.
          content: {application/json: {schema: {$ref: "#/components/schemas/Erasure"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/changes/{id}/evidence:
    delete:
      tags: [controls]
      operationId: eraseEvidence
      summary: Erase a change's evidence
      parameters:
        - $ref: "#/components/parameters/ChangeID"
      responses:
        "200":
          description: It is 1 if there was any.
          content: {application/json: {schema: {$ref: "#/components/schemas/Erasure"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/drift:
    get:
      tags: [history]
      operationId: listDrift
      summary: List outside edits, newest first
      parameters:
        - {name: target, in: query, description: "A reference, an id or a short name.", schema: {type: string}}
        - $ref: "#/components/parameters/Cursor"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page of outside edits.
          content: {application/json: {schema: {$ref: "#/components/schemas/DriftList"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/audit/checkpoint:
    get:
      tags: [log]
      operationId: getCheckpoint
      summary: Get the signed head of the log
      responses:
        "200":
          description: The checkpoint.
          content: {application/json: {schema: {$ref: "#/components/schemas/Checkpoint"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/audit/proof:
    get:
      tags: [log]
      operationId: getProof
      summary: Get an inclusion or a consistency proof
      description: "Proofs are those of RFC 6962. Give one of `position` and `from`."
      parameters:
        - {name: size, in: query, required: true, description: "The size of the log to prove against.", schema: {type: integer, format: int64, minimum: 0}}
        - {name: position, in: query, x-go-type-skip-optional-pointer: false, description: "Prove that it includes this event.", schema: {type: integer, format: int64, minimum: 0}}
        - {name: from, in: query, x-go-type-skip-optional-pointer: false, description: "Prove that it extends the log at this size.", schema: {type: integer, format: int64, minimum: 0}}
      responses:
        "200":
          description: The proof.
          content: {application/json: {schema: {$ref: "#/components/schemas/Proof"}}}
        default: {$ref: "#/components/responses/Refused"}

  /v1/audit/leaves:
    get:
      tags: [log]
      operationId: listLeaves
      summary: Read the log exactly as it is stored
      description: "It needs a grant on every target with the right to reveal."
      parameters:
        - {name: after, in: query, description: "The last position already seen.", schema: {type: integer, format: int64, minimum: 0}}
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: A page, which is empty at the end.
          content: {application/json: {schema: {$ref: "#/components/schemas/LeafList"}}}
        default: {$ref: "#/components/responses/Refused"}

  /healthz:
    get:
      tags: [service]
      operationId: getHealth
      summary: The process is alive
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
  /readyz:
    get:
      tags: [service]
      operationId: getReadiness
      summary: The database answers
      description: It does not depend on the platforms, since changes are accepted while they are unreachable.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Refused"}
  /metrics:
    get:
      tags: [service]
      operationId: getMetrics
      summary: Prometheus metrics
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
  /openapi.yaml:
    get:
      tags: [service]
      operationId: getSpec
      summary: This description
      security: []
      responses:
        "200":
          description: OpenAPI 3.0.
          content: {application/yaml: {}}
  /docs:
    get:
      tags: [service]
      operationId: getDocs
      summary: This description, to browse and try
      security: []
      responses:
        "200":
          description: A page that loads nothing from elsewhere.
          content: {text/html: {}}

components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: A named token or an OIDC token. Add the header `On-Behalf-Of` to say whom the caller acts for.
    hook: {type: apiKey, in: header, name: Webhook-Signature, description: "Or the header that the hook's kind uses."}

  parameters:
    ChangeID:
      {name: id, in: path, required: true, schema: {type: string}, example: chg_01kd9x5v7q8m2c4r6t8w0y2a4c}
    RolloutID:
      {name: id, in: path, required: true, schema: {type: string}, example: rol_01kd9x5v7q8m2c4r6t8w0y2a4c}
    TargetID:
      name: id
      in: path
      required: true
      description: A target's id, a short name that fits one target, or a percent-encoded reference.
      schema: {type: string}
      example: example-app
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      x-go-type-skip-optional-pointer: false
      description: A repeat with the same key gets the same change. Keys belong to the caller and never expire. Another request under a used key gets 422.
      schema: {type: string, minLength: 1, maxLength: 255}
    IfMatch:
      name: If-Match
      in: header
      x-go-type-skip-optional-pointer: false
      description: The target's ETag. If it is stale now the answer is 412; if it is stale when the change's turn comes, the change ends `conflict`.
      schema: {type: string, maxLength: 1024}
    Prefer:
      name: Prefer
      in: header
      x-go-type-skip-optional-pointer: false
      description: "`wait=SECONDS`, at most 120, holds the answer until the change is done or the time is up."
      schema: {type: string}
      example: wait=60
    Cursor:
      {name: cursor, in: query, description: "The `nextCursor` of the page before. A page may be short or empty and still have one.", schema: {type: string}}
    Limit:
      name: limit
      in: query
      x-go-type-skip-optional-pointer: false
      description: The most items on a page. The default is 100.
      schema: {type: integer, format: int32, minimum: 1, maximum: 1000}

  requestBodies:
    ChangeBody:
      required: true
      content:
        application/json:
          schema: {$ref: "#/components/schemas/ChangeRequest"}
          examples:
            variable:
              summary: Add one variable
              value:
                target: example-app
                reason: Try Amend
                operations: [{op: env.set, name: testname, value: testvalue}]
            guarded:
              summary: Several edits that stand or fall together
              value:
                target: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/shop-prod/providers/Microsoft.App/containerApps/storefront
                operations:
                  - {op: env.set, container: web, name: LOG_LEVEL, value: debug, expect: {value: info}}
                  - {op: env.set, container: web, name: DB_PASSWORD, secretRef: db-password}
                  - {op: env.remove, container: web, name: OLD_FLAG}
                  - {op: probe.set, container: web, probe: readiness, spec: {httpGet: {path: /ready}, periodSeconds: 5}}
    RolloutBody:
      required: true
      content:
        application/json:
          schema: {$ref: "#/components/schemas/RolloutRequest"}
          example:
            selector: {tags: {env: staging}, hasVariable: LOG_LEVEL}
            reason: Quieter logs
            operations: [{op: env.set, name: LOG_LEVEL, value: warn}]
            waves: [1, "25%", "100%"]
    RolloutRevertBody:
      content:
        application/json:
          schema: {$ref: "#/components/schemas/RolloutRevertRequest"}
    RevertBody:
      content:
        application/json:
          schema: {$ref: "#/components/schemas/RevertRequest"}
    NoteBody:
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Note"}

  responses:
    ChangeDone:
      description: The change is done. `state` says how it ended.
      headers:
        Location: {required: true, schema: {type: string}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Change"}}}
    ChangeUnderWay:
      description: The change is committed and not yet done.
      headers:
        Location: {required: true, schema: {type: string}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Change"}}}
    RolloutMade:
      description: The rollout is committed. The status is 200 if it is done.
      headers:
        Location: {required: true, schema: {type: string}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Rollout"}}}
    Text:
      description: Plain text.
      content: {text/plain: {schema: {type: string}}}
    Refused:
      description: |
        | Status | Meaning |
        |---|---|
        | 400 | The request is malformed |
        | 401, 403 | The token is missing or wrong, or may not do this |
        | 404 | There is no such change or target |
        | 409 | The request does not fit the current state |
        | 412 | `If-Match` is stale |
        | 413, 415 | The body is too large, or is not JSON |
        | 422 | A field is invalid, or an idempotency key was used for another request |
        | 429 | Too many requests or waiting changes; see `Retry-After` |
        | 502 | The platform refused a read |
        | 503 | The database or the platform is unavailable, or the server has no memory to spare (`server_busy`); see `Retry-After` |
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}

  schemas:
    ChangeRequest:
      type: object
      additionalProperties: false
      required: [target, operations]
      properties:
        target:
          type: string
          minLength: 1
          maxLength: 1024
          description: An ARM id in any letter case, `k8s://CLUSTER/NAMESPACE/KIND/NAME`, a target's `id`, or a short name or `GROUP/NAME` that fits exactly one known target.
        digest: {$ref: "#/components/schemas/Digest"}
        reason: {$ref: "#/components/schemas/Reason"}
        operations:
          type: array
          minItems: 1
          maxItems: 500
          items: {$ref: "#/components/schemas/Operation"}
        labels: {$ref: "#/components/schemas/Labels"}
        acknowledge: {$ref: "#/components/schemas/Acknowledge"}
        override: {type: boolean, description: "The emergency override, which passes every policy. It needs its own right and a reason."}
        urgent: {$ref: "#/components/schemas/Urgent"}
        healthGate: {$ref: "#/components/schemas/HealthGate"}
        notBefore: {$ref: "#/components/schemas/NotBefore"}
        expiresAfterSeconds: {$ref: "#/components/schemas/ExpiresAfterSeconds"}

    Digest:
      type: string
      maxLength: 200
      description: The `digest` of a plan. If the request would now do anything else, the answer is 412. If that happens by a change's turn, it ends `conflict`.

    NotBefore:
      type: string
      format: date-time
      x-go-type-skip-optional-pointer: false
      description: It waits in the state `scheduled` until then, and is held to the grants and policies again when that time comes.

    ExpiresAfterSeconds: {type: integer, minimum: 1, maximum: 31622400, description: "It is reverted this long after it has ended, by a change whose `reverts` names it."}

    Extension:
      type: object
      additionalProperties: false
      required: [expiresAfterSeconds]
      properties:
        expiresAfterSeconds: {type: integer, minimum: 1, maximum: 31622400, description: Counted from now.}
        reason: {$ref: "#/components/schemas/Reason"}

    PromoteRequest:
      type: object
      additionalProperties: false
      required: [from]
      example: {from: storefront-staging, except: ["DB_*"]}
      properties:
        from: {type: string, minLength: 1, maxLength: 1024, description: The target to copy from.}
        except: {type: array, maxItems: 500, description: Patterns of the names to leave alone., items: {type: string, minLength: 1, maxLength: 1024}}
        include: {type: array, maxItems: 500, description: "The names of masked values and references to copy. Each needs the right `reveal` on both targets.", items: {type: string, minLength: 1, maxLength: 1024}}
        prune: {type: boolean, description: Also remove what the source lacks.}
        digest: {$ref: "#/components/schemas/Digest"}
        reason: {$ref: "#/components/schemas/Reason"}
        labels: {$ref: "#/components/schemas/Labels"}
        acknowledge: {$ref: "#/components/schemas/Acknowledge"}
        override: {type: boolean}
        urgent: {$ref: "#/components/schemas/Urgent"}
        healthGate: {$ref: "#/components/schemas/HealthGate"}
        notBefore: {$ref: "#/components/schemas/NotBefore"}
        expiresAfterSeconds: {$ref: "#/components/schemas/ExpiresAfterSeconds"}

    Checkup:
      type: object
      required: [ready, findings]
      properties:
        ready: {type: boolean, description: "Whether the caller could make a change, and nothing is a fault."}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}

    Finding:
      type: object
      required: [level, subject, detail]
      properties:
        level: {type: string, description: "`ok`, `note` for what is optional, `warning` or `fault`."}
        subject: {type: string}
        detail: {type: string}
        remedy: {type: string, description: The command or the step that mends it.}

    TrialRequest:
      type: object
      additionalProperties: false
      required: [confirm]
      properties:
        confirm: {type: string, maxLength: 253, description: "The target's name, to say that it is a scratch one."}
        container: {type: string, maxLength: 253}

    Observation:
      type: object
      required: [behaviour, assumed, observed]
      properties:
        behaviour: {type: string}
        assumed: {type: string}
        observed: {type: string}
        agrees: {type: boolean, x-go-type-skip-optional-pointer: false, description: Absent if the trial could not tell.}

    ObservationList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Observation"}}

    HistoryType:
      type: string
      enum: [change, rollout, outside_edit, deploy]

    HistoryItem:
      type: object
      required: [type, time]
      description: It has the one part that its `type` names.
      properties:
        type: {$ref: "#/components/schemas/HistoryType"}
        time: {type: string, format: date-time, description: "When it ended or was seen, or else when it was asked for."}
        change: {allOf: [{$ref: "#/components/schemas/Change"}], x-go-type-skip-optional-pointer: false}
        rollout: {allOf: [{$ref: "#/components/schemas/Rollout"}], x-go-type-skip-optional-pointer: false}
        outsideEdit: {allOf: [{$ref: "#/components/schemas/Drift"}], x-go-type-skip-optional-pointer: false}
        deploy: {$ref: "#/components/schemas/Deploy"}

    Deploy:
      type: object
      x-go-type-skip-optional-pointer: false
      required: [target, actor, before, after]
      description: The images of a target's containers have changed.
      properties:
        target: {$ref: "#/components/schemas/TargetRef"}
        actor: {$ref: "#/components/schemas/Actor"}
        before: {type: array, items: {type: string}}
        after: {type: array, items: {type: string}}

    History:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/HistoryItem"}}
        nextCursor: {type: string}

    RolloutDecision:
      type: object
      required: [action, actor, time]
      properties:
        action: {type: string, description: "`approve`, `reject`, `pause`, `resume` or `cancel`."}
        actor: {$ref: "#/components/schemas/Actor"}
        reason: {type: string}
        time: {type: string, format: date-time}

    Omission:
      type: object
      required: [container, kind, name, why]
      properties:
        container: {type: string}
        kind: {$ref: "#/components/schemas/Kind"}
        name: {type: string}
        why: {type: string}

    Match:
      type: object
      required: [target, container, kind, name, seenAt]
      properties:
        target: {$ref: "#/components/schemas/TargetRef"}
        container: {type: string}
        kind: {$ref: "#/components/schemas/Kind"}
        name: {type: string}
        value: {type: string, x-go-type-skip-optional-pointer: false}
        secretRef: {type: string}
        valueFrom: {$ref: "#/components/schemas/ValueFrom"}
        spec: {$ref: "#/components/schemas/Probe"}
        masked: {type: boolean}
        usedBy: {type: string, description: "What uses the secret, in words."}
        seenAt: {type: string, format: date-time, description: When the target was last seen to be so.}

    MatchList:
      type: object
      required: [items, passedOver, unread]
      description: The counts are of the targets that this page covers.
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Match"}}
        passedOver: {type: integer, description: The masked values that were not looked at.}
        unread: {type: integer, description: The targets whose settings Amend has not read yet.}
        oldestSeenAt: {type: string, format: date-time, x-go-type-skip-optional-pointer: false, description: The age of the oldest state that was searched.}
        nextCursor: {type: string}

    Pairing:
      type: object
      required: [name, targets, rows, oldestSeenAt]
      properties:
        name: {type: string}
        targets: {type: array, description: Those of the environments that have one., items: {$ref: "#/components/schemas/PairedTarget"}}
        rows: {type: array, items: {$ref: "#/components/schemas/PairedRow"}}
        oldestSeenAt: {type: string, format: date-time}

    PairedTarget:
      type: object
      required: [env, target]
      properties:
        env: {type: string}
        target: {$ref: "#/components/schemas/TargetRef"}

    PairedRow:
      type: object
      required: [container, kind, name, values, differs]
      properties:
        container: {type: string}
        kind: {$ref: "#/components/schemas/Kind"}
        name: {type: string}
        values: {type: array, description: "One for each of `targets`.", items: {$ref: "#/components/schemas/Value"}}
        differs: {type: boolean, description: Whether they are known to differ.}

    PairingList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Pairing"}}
        nextCursor: {type: string}

    Urgent: {type: boolean, description: "Go ahead of the target's other changes. It needs the right to override and a reason, and policies still apply."}

    Reason: {type: string, maxLength: 4000, description: "Why, for the history. It is stored in clear, apart from any secret that is recognised in it."}

    Note:
      type: object
      additionalProperties: false
      properties:
        reason: {$ref: "#/components/schemas/Reason"}

    RevertRequest:
      type: object
      additionalProperties: false
      properties:
        digest: {$ref: "#/components/schemas/Digest"}
        reason: {$ref: "#/components/schemas/Reason"}
        force: {type: boolean, description: Restore the old values even where they have been changed again since.}
        acknowledge: {$ref: "#/components/schemas/Acknowledge"}
        override: {type: boolean, description: "The emergency override, which passes every policy. It needs its own right and a reason."}
        urgent: {$ref: "#/components/schemas/Urgent"}
        healthGate: {$ref: "#/components/schemas/HealthGate"}

    Status:
      type: object
      required: [paused]
      properties:
        paused: {type: boolean, description: Whether writing is paused for all targets.}
        warnings:
          type: array
          x-go-type-skip-optional-pointer: false
          description: "Why Amend cannot list its targets and, for an admin of every target, the rules of the access file that have no effect."
          items: {$ref: "#/components/schemas/Notice"}

    Op:
      type: string
      enum: [env.set, env.remove, env.replace, probe.set, probe.remove, secret.set, secret.remove, restart]

    ProbeName:
      type: string
      enum: [liveness, readiness, startup]

    Operation:
      type: object
      additionalProperties: false
      required: [op]
      description: |
        | `op` | Needs |
        |---|---|
        | `env.set` | `name`, and one of `value`, `secretRef` (Container Apps and ECS) and `valueFrom` (Kubernetes) |
        | `env.remove` | `name` |
        | `env.replace` | `name`, which may have `*`, and `old` and `new`. It replaces plain text inside literal values, in every container unless one is named. No match is no error |
        | `probe.set` | `probe` and `spec` |
        | `probe.remove` | `probe` |
        | `secret.set` | `name`, and `value` or, on Container Apps, `keyVaultUrl` and `identity` |
        | `secret.remove` | `name` |
        | `restart` | Nothing |

        A site's app settings are variables, and so are its connection strings, as `SQLAZURECONNSTR_NAME` and the like.
        Its one probe is `readiness`, with `httpGet.path` alone.

        The keys of a ConfigMap are edited as variables. Those of a Kubernetes Secret can be too, and are then shown as secrets.
      properties:
        op: {$ref: "#/components/schemas/Op"}
        container:
          type: string
          maxLength: 253
          description: May be left out when there is one, init containers aside. It can name an init container.
        name: {type: string, maxLength: 1024, description: The name of the variable or the secret. Letter case matters.}
        value:
          type: string
          x-go-type-skip-optional-pointer: false
          description: A literal of at most 128 KiB, stored exactly as sent.
        old: {type: string, minLength: 1, maxLength: 131072, description: The text to replace.}
        new: {type: string, x-go-type-skip-optional-pointer: false, description: What takes its place.}
        secretRef: {type: string, minLength: 1, maxLength: 2048, description: "The name of one of a Container App's secrets. On ECS, the ARN of a secret or a parameter, or a parameter's name."}
        valueFrom: {$ref: "#/components/schemas/ValueFrom"}
        keyVaultUrl: {type: string, minLength: 1, maxLength: 2048, description: "The address of a secret in Key Vault, best with its version."}
        identity: {type: string, minLength: 1, maxLength: 1024, description: "What the app reads it as: `system`, or the id of an assigned identity."}
        sensitive:
          type: boolean
          description: Masks this variable or probe of this target from now on, in past changes too.
        probe: {$ref: "#/components/schemas/ProbeName"}
        spec: {$ref: "#/components/schemas/ProbeSpec"}
        replace: {type: boolean, description: Start from nothing instead of merging `spec` into the existing probe.}
        expect: {$ref: "#/components/schemas/Expect"}

    Expect:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      description: What must be in effect when the change's turn comes, or it ends `conflict`. Give one field.
      properties:
        absent: {type: boolean, description: Only `true` is meaningful.}
        value: {type: string, x-go-type-skip-optional-pointer: false}
        secretRef: {type: string, minLength: 1}
        valueFrom: {$ref: "#/components/schemas/ValueFrom"}
        spec: {$ref: "#/components/schemas/ProbeSpec"}

    ValueFrom:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      maxProperties: 1
      description: As in Kubernetes. Give one field.
      properties:
        secretKeyRef: {$ref: "#/components/schemas/KeyRef"}
        configMapKeyRef: {$ref: "#/components/schemas/KeyRef"}
        fieldRef: {$ref: "#/components/schemas/FieldRef"}
        resourceFieldRef: {$ref: "#/components/schemas/ResourceFieldRef"}

    KeyRef:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      required: [name, key]
      properties:
        name: {type: string, minLength: 1}
        key: {type: string, minLength: 1}
        optional: {type: boolean, x-go-type-skip-optional-pointer: false}

    FieldRef:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      required: [fieldPath]
      properties:
        apiVersion: {type: string}
        fieldPath: {type: string, minLength: 1, example: metadata.name}

    ResourceFieldRef:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      required: [resource]
      properties:
        containerName: {type: string}
        resource: {type: string, minLength: 1, example: limits.memory}
        divisor: {type: string, pattern: "^(0|1(m|k|[MGTPE]|[KMGTPE]i)?)$"}

    Acknowledge:
      type: array
      description: "`blocks_owner` lets through an edit that makes its owner's next deploy fail."
      items: {type: string, enum: [blocks_owner]}

    Owner:
      type: object
      x-go-type-skip-optional-pointer: false
      required: [tool, name]
      description: What deploys the target. It is absent when nothing is known to.
      properties:
        tool: {type: string, description: "`helm`, `argocd`, `flux`, `operator` or `terraform`."}
        name: {type: string}
        serverSide: {type: boolean, description: Whether it uses server-side apply.}
        chart: {type: string}
        terraform: {$ref: "#/components/schemas/TerraformResource"}

    TerraformResource:
      type: object
      x-go-type-skip-optional-pointer: false
      required: [type, address]
      description: The resource that manages the target, or its Helm release.
      properties:
        type: {type: string}
        address: {type: string}
        state: {type: string}

    Declaration:
      type: object
      additionalProperties: false
      required: [resources]
      properties:
        state: {type: string, maxLength: 200, description: "A name for the state. What was recorded under it before, and is not listed now, is forgotten."}
        forget: {type: boolean, description: Forget the listed resources instead.}
        resources: {type: array, maxItems: 5000, items: {$ref: "#/components/schemas/OwningResource"}}

    OwningResource:
      type: object
      additionalProperties: false
      required: [type, address]
      description: Give one of `target` and `release`.
      properties:
        type: {type: string, pattern: "^[a-z0-9_]{1,100}$", example: azurerm_container_app}
        address: {type: string, minLength: 1, maxLength: 1024}
        target: {type: string, maxLength: 1024, description: An ARM id.}
        release: {$ref: "#/components/schemas/HelmRelease"}

    HelmRelease:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      required: [cluster, namespace, name]
      properties:
        cluster: {type: string, minLength: 1, maxLength: 512}
        namespace: {type: string, pattern: "^[^/]{1,63}$"}
        name: {type: string, pattern: "^[^/]{1,253}$"}

    Declared:
      type: object
      required: [items, forgotten]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/DeclaredResource"}}
        forgotten: {type: integer}

    DeclaredResource:
      type: object
      required: [address]
      properties:
        address: {type: string}
        ref: {type: string}
        skipped: {type: string, description: Why it was passed over.}

    Outlook:
      type: object
      x-go-type-skip-optional-pointer: false
      required: [fate, detail]
      description: What the owner's next run will do to an edit.
      properties:
        fate: {type: string, enum: [kept, reverted, blocks_owner]}
        detail: {type: string}

    Snippet:
      type: object
      required: [format, content, note]
      properties:
        format: {type: string, description: "`helm-values`, `helm-list-items`, `terraform`, `container` or `argocd`."}
        content: {type: string}
        note: {type: string}

    ProbeSpec:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      description: |
        At most one handler, and timings. A handler of another kind replaces the old handler and keeps the timings.
        Container Apps take only `httpGet` and `tcpSocket`, with numbered ports.
      properties:
        httpGet: {$ref: "#/components/schemas/HTTPGetHandler"}
        tcpSocket: {$ref: "#/components/schemas/TCPSocketHandler"}
        exec: {$ref: "#/components/schemas/ExecHandler"}
        grpc: {$ref: "#/components/schemas/GRPCHandler"}
        initialDelaySeconds: {type: integer, format: int32, minimum: 0, x-go-type-skip-optional-pointer: false}
        periodSeconds: {type: integer, format: int32, minimum: 1, x-go-type-skip-optional-pointer: false}
        timeoutSeconds: {type: integer, format: int32, minimum: 1, x-go-type-skip-optional-pointer: false}
        successThreshold: {type: integer, format: int32, minimum: 1, x-go-type-skip-optional-pointer: false}
        failureThreshold: {type: integer, format: int32, minimum: 1, x-go-type-skip-optional-pointer: false}
        terminationGracePeriodSeconds: {type: integer, format: int64, minimum: 1, x-go-type-skip-optional-pointer: false}

    HTTPGetHandler:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      properties:
        path: {type: string, x-go-type-skip-optional-pointer: false}
        port: {$ref: "#/components/schemas/Port"}
        host: {type: string, x-go-type-skip-optional-pointer: false}
        scheme: {type: string, enum: [HTTP, HTTPS]}
        httpHeaders:
          type: array
          description: Replaces all of the probe's headers.
          items: {$ref: "#/components/schemas/HTTPHeader"}

    HTTPHeader:
      type: object
      additionalProperties: false
      required: [name, value]
      properties:
        name: {type: string, pattern: "^[-A-Za-z0-9_.]+$"}
        value: {type: string, pattern: "^[^\\r\\n]*$"}

    TCPSocketHandler:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      properties:
        port: {$ref: "#/components/schemas/Port"}
        host: {type: string, x-go-type-skip-optional-pointer: false}

    ExecHandler:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      required: [command]
      properties:
        command:
          type: array
          minItems: 1
          items: {type: string}
          description: The program and its arguments. No shell is involved.
          example: [rabbitmq-diagnostics, -q, ping]

    GRPCHandler:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      properties:
        port: {$ref: "#/components/schemas/Port"}
        service: {type: string, x-go-type-skip-optional-pointer: false}

    Port:
      x-go-type-skip-optional-pointer: false
      description: A number from 1 to 65535, or the name of a container port.
      oneOf:
        - {type: integer, minimum: 1, maximum: 65535}
        - {type: string, pattern: "^[a-z0-9-]*[a-z][a-z0-9-]*$", maxLength: 15}

    HealthGate:
      type: object
      additionalProperties: false
      description: Only changes with the same settings share a write.
      properties:
        enabled: {type: boolean, description: The default is true., x-go-type-skip-optional-pointer: false}
        timeoutSeconds:
          type: integer
          minimum: 1
          maximum: 7200
          x-go-type-skip-optional-pointer: false
          description: The time allowed to become healthy, from the end of the platform's operation. The default is 600.
        soakSeconds:
          type: integer
          minimum: 0
          maximum: 7200
          x-go-type-skip-optional-pointer: false
          description: |
            How long it must then stay healthy. The default is the server's, or after a liveness or startup probe
            change the time that the probe needs to fail, up to 10 minutes.
        rollback: {type: boolean, description: Whether a failure is undone. The default is true., x-go-type-skip-optional-pointer: false}

    State:
      type: string
      enum: [awaiting_approval, scheduled, queued, applying, verifying, succeeded, conflict, failed, rolled_back, cancelled, rejected]
      description: |
        | State | Meaning |
        |---|---|
        | `awaiting_approval`, `scheduled`, `queued`, `applying`, `verifying` | Not done |
        | `succeeded` | In place and healthy. With an empty `diff` it was already so, and nothing was written |
        | `conflict` | `If-Match` or `expect` no longer held when its turn came. Nothing was written |
        | `failed` | `error` says why, and `applied` whether the edit is in place |
        | `rolled_back` | It was written, did not become healthy, and was undone |
        | `cancelled`, `rejected` | Stopped by a caller, or no longer allowed when its time came |

    Change:
      type: object
      required: [id, state, done, applied, target, actor, reason, operations, healthGate, diff, warnings, createdAt]
      properties:
        id: {type: string}
        state: {$ref: "#/components/schemas/State"}
        done: {type: boolean}
        applied: {type: boolean, description: Whether the edit was in place when Amend last looked.}
        waitingFor: {type: string, description: What holds up a change that is not done.}
        target: {$ref: "#/components/schemas/TargetRef"}
        actor: {$ref: "#/components/schemas/Actor"}
        reason: {type: string}
        override: {type: boolean, description: It used the emergency override.}
        urgent: {type: boolean}
        approval: {$ref: "#/components/schemas/Approval"}
        labels: {$ref: "#/components/schemas/Labels"}
        rollout: {type: string, description: The id of the rollout that it belongs to.}
        reapplies: {type: string, description: The id of the change that this one makes again.}
        restarts: {$ref: "#/components/schemas/Restarts"}
        causedBy: {type: array, description: "For the restart of a reader, the changes to the ConfigMap or Secret. `label=causedBy=ID` finds such restarts.", items: {type: string}}
        undoneAt: {type: string, format: date-time, x-go-type-skip-optional-pointer: false, description: When an outside edit was seen to have replaced something that it set.}
        reverts: {type: string, description: The id of the change that this one undoes.}
        notBefore: {$ref: "#/components/schemas/NotBefore"}
        expiresAfterSeconds: {$ref: "#/components/schemas/ExpiresAfterSeconds"}
        expiresAt: {type: string, format: date-time, x-go-type-skip-optional-pointer: false, description: "When it is to be reverted, while that is still to come."}
        expiredBy: {type: string, description: "For a change that was for a while, the id of the one that reverts it."}
        operations: {type: array, items: {$ref: "#/components/schemas/ShownOperation"}}
        healthGate: {$ref: "#/components/schemas/HealthGate"}
        diff: {type: array, items: {$ref: "#/components/schemas/DiffEntry"}}
        revision: {type: string, description: The revision that carries the change.}
        warnings: {type: array, items: {$ref: "#/components/schemas/Notice"}}
        owner: {$ref: "#/components/schemas/Owner"}
        permanent: {type: array, description: What to give the owner so that the edits last., items: {$ref: "#/components/schemas/Snippet"}}
        error: {$ref: "#/components/schemas/Failure"}
        recovery: {$ref: "#/components/schemas/Recovery"}
        createdAt: {type: string, format: date-time}
        finishedAt: {type: string, format: date-time, x-go-type-skip-optional-pointer: false}
      example:
        id: chg_01kd9x5v7q8m2c4r6t8w0y2a4c
        state: succeeded
        done: true
        applied: true
        target:
          id: tgt_5f0c1d2e3a4b5c6d7e8f9a0b
          ref: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/resource_group/providers/Microsoft.App/containerApps/example-app
          name: example-app
        actor: {id: "token:admin", name: admin}
        reason: Try Amend
        operations: [{op: env.set, name: testname, value: testvalue}]
        healthGate: {enabled: true, timeoutSeconds: 600, rollback: true}
        diff: [{container: examplecontainerapp, kind: env, name: testname, after: {value: testvalue}}]
        revision: example-app--0000001
        warnings: []
        createdAt: "2026-12-25T10:00:00Z"
        finishedAt: "2026-12-25T10:00:31Z"

    ChangeList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Change"}}
        nextCursor: {type: string, description: Absent on the last page.}

    Size:
      x-go-type-skip-optional-pointer: false
      description: A number of targets, or a share of them such as "25%".
      oneOf:
        - {type: integer, minimum: 0, maximum: 1000000}
        - {type: string, maxLength: 10}

    Waves:
      type: array
      minItems: 1
      maxItems: 100
      description: The size of each wave. A share is of all the targets, and the last size repeats. A wave begins when the one before has ended.
      items: {$ref: "#/components/schemas/Size"}

    Selector:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      description: The targets that meet every condition now, of those that the caller can see, in order of reference.
      properties:
        pattern: {type: string, minLength: 1, maxLength: 1024, description: "Over references or names. `*` stays within a segment, and `**` does not."}
        tags: {type: object, maxProperties: 50, description: Azure tags., additionalProperties: {type: string}}
        labels: {type: object, maxProperties: 50, description: "The workload's own Kubernetes labels.", additionalProperties: {type: string}}
        hasVariable: {type: string, minLength: 1, maxLength: 1024}
        usesSecret: {type: string, minLength: 1, maxLength: 253, description: "The name of an app's secret, or of a Kubernetes Secret, that the target refers to."}
        kinds: {type: array, maxItems: 20, description: "Only these kinds. Without it, ConfigMaps, Secrets, sites and slots are left out.", items: {type: string, maxLength: 63}}
        where: {$ref: "#/components/schemas/Where"}

    Where:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      minProperties: 1
      description: A variable must fit these patterns. A target that has none when its turn comes is skipped.
      properties:
        name: {type: string, minLength: 1, maxLength: 1024, description: The default is `*`.}
        value: {type: string, maxLength: 131074, x-go-type-skip-optional-pointer: false, description: "Where it is shown, it reads `[masked]` if it may be a secret."}

    WaveBy:
      type: object
      x-go-type-skip-optional-pointer: false
      additionalProperties: false
      required: [order]
      description: Give one of `tag` and `label`. Each group has its own waves, and ends before the next begins. A target with no place in the order is an error.
      properties:
        tag: {type: string, minLength: 1, maxLength: 512}
        label: {type: string, minLength: 1, maxLength: 512}
        order: {type: array, minItems: 1, maxItems: 50, uniqueItems: true, items: {type: string, minLength: 1, maxLength: 256}}
        waitSeconds: {type: integer, minimum: 0, maximum: 604800, description: The time between two groups.}

    RolloutRequest:
      type: object
      additionalProperties: false
      required: [operations]
      description: Give one of `targets` and `selector`. By default `waves` is `[1, "25%", "100%"]`, and `maxFailures` is 0.
      properties:
        targets: {type: array, minItems: 1, maxItems: 5000, items: {type: string, minLength: 1, maxLength: 1024}}
        selector: {$ref: "#/components/schemas/Selector"}
        operations: {type: array, minItems: 1, maxItems: 500, items: {$ref: "#/components/schemas/Operation"}}
        waves: {$ref: "#/components/schemas/Waves"}
        waveBy: {$ref: "#/components/schemas/WaveBy"}
        notBefore: {$ref: "#/components/schemas/NotBefore"}
        expiresAfterSeconds: {$ref: "#/components/schemas/ExpiresAfterSeconds"}
        maxFailures: {$ref: "#/components/schemas/Size"}
        digest: {$ref: "#/components/schemas/Digest"}
        reason: {$ref: "#/components/schemas/Reason"}
        labels: {$ref: "#/components/schemas/Labels"}
        acknowledge: {$ref: "#/components/schemas/Acknowledge"}
        override: {type: boolean}
        healthGate: {$ref: "#/components/schemas/HealthGate"}

    RolloutRevertRequest:
      type: object
      additionalProperties: false
      description: By default it goes in one wave, and no failure stops it.
      properties:
        force: {type: boolean, description: Restore the old values even where they have been changed again since.}
        waves: {$ref: "#/components/schemas/Waves"}
        maxFailures: {$ref: "#/components/schemas/Size"}
        digest: {$ref: "#/components/schemas/Digest"}
        reason: {$ref: "#/components/schemas/Reason"}
        acknowledge: {$ref: "#/components/schemas/Acknowledge"}
        override: {type: boolean}
        healthGate: {$ref: "#/components/schemas/HealthGate"}

    RolloutState:
      type: string
      enum: [awaiting_approval, scheduled, running, paused, stopping, succeeded, failed, cancelled, rejected]
      description: |
        | State | Meaning |
        |---|---|
        | `awaiting_approval`, `scheduled`, `running`, `paused` | Not done |
        | `stopping` | Not done. No further write begins, and those that have begun run to their end |
        | `succeeded` | Every target had its turn, and at most `maxFailures` failed |
        | `failed` | More did, which stopped it, or none succeeded |
        | `cancelled`, `rejected` | Stopped by a caller, or no longer allowed when its time came |

    Rollout:
      type: object
      required: [id, state, done, actor, reason, operations, healthGate, maxFailures, progress, waves, createdAt]
      properties:
        id: {type: string}
        state: {$ref: "#/components/schemas/RolloutState"}
        done: {type: boolean}
        actor: {$ref: "#/components/schemas/Actor"}
        reason: {type: string}
        labels: {$ref: "#/components/schemas/Labels"}
        override: {type: boolean}
        approval: {$ref: "#/components/schemas/Approval"}
        selector: {$ref: "#/components/schemas/Selector"}
        reverts: {type: string, description: The id of the rollout that this one undoes.}
        revertedBy: {type: string, description: The id of the latest rollout that undoes this one.}
        decisions: {type: array, x-go-type-skip-optional-pointer: false, description: "The latest that were taken on it, oldest first.", items: {$ref: "#/components/schemas/RolloutDecision"}}
        waveBy: {$ref: "#/components/schemas/WaveBy"}
        resumesAt: {type: string, format: date-time, x-go-type-skip-optional-pointer: false, description: "When the next group starts, while it waits for that."}
        notBefore: {$ref: "#/components/schemas/NotBefore"}
        expiresAfterSeconds: {$ref: "#/components/schemas/ExpiresAfterSeconds"}
        operations: {type: array, description: "Empty in a revert, where each target has its own.", items: {$ref: "#/components/schemas/ShownOperation"}}
        healthGate: {$ref: "#/components/schemas/HealthGate"}
        maxFailures: {type: integer}
        progress: {$ref: "#/components/schemas/RolloutProgress"}
        waves: {type: array, items: {$ref: "#/components/schemas/Wave"}}
        warnings: {type: array, description: "One for each code among its changes' warnings, naming the first target that had it.", items: {$ref: "#/components/schemas/Notice"}}
        error: {$ref: "#/components/schemas/Failure"}
        createdAt: {type: string, format: date-time}
        finishedAt: {type: string, format: date-time, x-go-type-skip-optional-pointer: false}

    RolloutProgress:
      type: object
      required: [total, succeeded, failed, running, pending]
      properties:
        total: {type: integer}
        succeeded: {type: integer}
        failed: {type: integer, description: Those whose changes ended in any other state.}
        skipped: {type: integer, description: Those that no longer matched when their turn came.}
        running: {type: integer}
        pending: {type: integer, description: Those that it has not touched.}

    Wave:
      type: object
      required: [size, succeeded, failed]
      properties:
        size: {type: integer}
        succeeded: {type: integer}
        failed: {type: integer}
        skipped: {type: integer}
        group: {type: string, description: "Its targets' value under `waveBy`."}

    RolloutList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Rollout"}}
        nextCursor: {type: string}

    RolloutTarget:
      type: object
      required: [target, wave, state]
      properties:
        target: {$ref: "#/components/schemas/TargetRef"}
        wave: {type: integer, description: The first is 1.}
        state: {type: string, description: "`pending`, `running`, `skipped`, or the state in which its change ended."}
        notReached: {type: boolean, description: "It is `pending`, and the rollout has ended."}
        changeId: {type: string}
        error: {$ref: "#/components/schemas/Failure"}

    RolloutTargetList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/RolloutTarget"}}
        nextCursor: {type: string}

    RolloutPlan:
      type: object
      required: [waves, approvals, targets]
      properties:
        waves: {type: array, description: Their sizes., items: {type: integer}}
        approvals: {type: integer, description: How many it needs.}
        digest: {type: string, description: Ties a request to this plan.}
        targets: {type: array, items: {$ref: "#/components/schemas/TargetPlan"}}

    TargetPlan:
      type: object
      required: [target, wave, diff, warnings]
      properties:
        target: {$ref: "#/components/schemas/TargetRef"}
        wave: {type: integer}
        group: {type: string}
        checks: {type: array, items: {$ref: "#/components/schemas/Check"}}
        diff: {type: array, items: {$ref: "#/components/schemas/DiffEntry"}}
        warnings: {type: array, items: {$ref: "#/components/schemas/Notice"}}
        error: {$ref: "#/components/schemas/Failure"}

    Value:
      type: object
      x-go-type-skip-optional-pointer: false
      description: A variable's content, a probe or a secret. A masked variable has only `masked` and `fingerprint`, and a secret's value only `masked`.
      properties:
        keyVaultUrl: {type: string}
        identity: {type: string}
        value: {type: string, x-go-type-skip-optional-pointer: false}
        secretRef: {type: string}
        valueFrom: {$ref: "#/components/schemas/ValueFrom"}
        spec: {$ref: "#/components/schemas/Probe"}
        masked: {type: boolean}
        fingerprint: {type: string, description: Equal for equal values of the same name on the same target.}
        erased: {type: boolean, description: It is masked because it is no longer stored.}
        absent: {type: boolean, description: Only in `expect` and in a comparison.}

    Probe:
      type: object
      x-go-type-skip-optional-pointer: false
      description: |
        A probe as it stands, with the fields of `ProbeSpec`. In a masked one, each header value, path or command
        that may be a secret reads `[masked]`.
      properties:
        httpGet:
          type: object
          x-go-type-name: HTTPGetProbe
          x-go-type-skip-optional-pointer: false
          properties:
            path: {type: string}
            port: {$ref: "#/components/schemas/Port"}
            host: {type: string}
            scheme: {type: string}
            httpHeaders: {type: array, items: {$ref: "#/components/schemas/HTTPHeader"}}
        tcpSocket: {$ref: "#/components/schemas/TCPSocketHandler"}
        exec: {$ref: "#/components/schemas/ExecHandler"}
        grpc: {$ref: "#/components/schemas/GRPCHandler"}
        initialDelaySeconds: {type: integer, format: int32, x-go-type-skip-optional-pointer: false}
        periodSeconds: {type: integer, format: int32, x-go-type-skip-optional-pointer: false}
        timeoutSeconds: {type: integer, format: int32, x-go-type-skip-optional-pointer: false}
        successThreshold: {type: integer, format: int32, x-go-type-skip-optional-pointer: false}
        failureThreshold: {type: integer, format: int32, x-go-type-skip-optional-pointer: false}
        terminationGracePeriodSeconds: {type: integer, format: int64, x-go-type-skip-optional-pointer: false}
        masked: {type: boolean}
        fingerprint: {type: string}

    ShownOperation:
      type: object
      required: [op]
      description: An operation as it was sent, with secrets masked.
      properties:
        op: {$ref: "#/components/schemas/Op"}
        container: {type: string}
        name: {type: string}
        value: {type: string, x-go-type-skip-optional-pointer: false}
        secretRef: {type: string}
        valueFrom: {$ref: "#/components/schemas/ValueFrom"}
        keyVaultUrl: {type: string}
        identity: {type: string}
        masked: {type: boolean}
        fingerprint: {type: string}
        sensitive: {type: boolean}
        probe: {$ref: "#/components/schemas/ProbeName"}
        spec: {$ref: "#/components/schemas/Probe"}
        replace: {type: boolean}
        old: {type: string}
        new: {type: string, x-go-type-skip-optional-pointer: false}
        expect: {$ref: "#/components/schemas/Value"}

    Kind:
      type: string
      enum: [env, probe, secret, restart, replace]

    DiffEntry:
      type: object
      required: [container, kind, name]
      description: There is no `before` for an addition, and no `after` for a removal. A restart has neither.
      properties:
        container: {type: string}
        kind: {$ref: "#/components/schemas/Kind"}
        name: {type: string}
        before: {$ref: "#/components/schemas/Value"}
        after: {$ref: "#/components/schemas/Value"}
        outlook: {$ref: "#/components/schemas/Outlook"}

    Plan:
      type: object
      required: [target, diff, warnings]
      properties:
        restarts: {$ref: "#/components/schemas/Restarts"}
        leftOut: {type: array, description: What a promotion does not copy., items: {$ref: "#/components/schemas/Omission"}}
        digest: {type: string, description: Ties a request to this plan.}
        checks: {type: array, description: The checks that would run., items: {$ref: "#/components/schemas/Check"}}
        target: {$ref: "#/components/schemas/TargetRef"}
        diff: {type: array, items: {$ref: "#/components/schemas/DiffEntry"}}
        warnings: {type: array, items: {$ref: "#/components/schemas/Notice"}}
        owner: {$ref: "#/components/schemas/Owner"}
        permanent: {type: array, description: What to give the owner so that the edits last., items: {$ref: "#/components/schemas/Snippet"}}

    Check:
      type: object
      description: A question that the operator has Amend ask after each change.
      required: [name, kind, detail, leastSeconds, noData]
      properties:
        name: {type: string}
        kind: {type: string, description: "`http`, `prometheus` or `errorRate`."}
        detail: {type: string, description: What must be so for it to pass.}
        leastSeconds: {type: integer, description: How long the workload is watched before it can pass.}
        noData: {type: string, description: "`warn` or `fail`: what becomes of the change if it has no answer."}

    Reading:
      type: object
      x-go-type-skip-optional-pointer: false
      required: [name, outcome, detail]
      properties:
        name: {type: string}
        outcome: {type: string, description: "`passed`, `failed` or `no_data`."}
        detail: {type: string}
        before: {type: boolean, description: It was taken ahead of the write.}

    Undo:
      type: object
      required: [change]
      properties:
        change: {$ref: "#/components/schemas/Change"}
        warnings:
          type: array
          description: Later things that undoing it leaves as they are.
          items: {$ref: "#/components/schemas/Notice"}

    Notice:
      type: object
      required: [code, detail]
      properties:
        code: {type: string, example: dollar_escape}
        detail: {type: string}

    Failure:
      type: object
      x-go-type-skip-optional-pointer: false
      required: [code, detail]
      properties:
        code: {type: string, example: secret_not_found}
        detail: {type: string}
        evidence:
          type: array
          x-go-type-skip-optional-pointer: false
          description: "The workload's own words. Only `GET /v1/changes/{id}` has them, for a caller with the right `logs`."
          items: {$ref: "#/components/schemas/Evidence"}

    Evidence:
      type: object
      required: [source, text]
      properties:
        source: {type: string, example: log of container "web" of pod shop-5d9f7c-x2x4k}
        text: {type: string}

    Recovery:
      type: object
      x-go-type-skip-optional-pointer: false
      description: How a rollback ended.
      required: [healthy, liveSeconds, detail]
      properties:
        healthy: {type: boolean, description: The restored revision was seen to be healthy.}
        revision: {type: string, description: The restored revision.}
        liveSeconds: {type: integer, description: The time from the change's write until then.}
        detail: {type: string, description: The same in words.}

    TargetHealth:
      type: object
      required: [state, detail]
      properties:
        state: {type: string, description: "`healthy`, `unhealthy`, `starting`, `not_running` or `unknown`."}
        detail: {type: string}

    Route:
      type: object
      required: [revision, weight]
      properties:
        revision: {type: string}
        weight: {type: integer, description: Its percentage of the requests.}
        label: {type: string}

    Actor:
      type: object
      required: [id, name]
      properties:
        id: {type: string}
        name: {type: string}
        onBehalfOf: {type: string, description: Whom it says that it acts for.}
        repository: {type: string}
        commit: {type: string}
        runUrl: {type: string}

    Approval:
      type: object
      x-go-type-skip-optional-pointer: false
      required: [required, by, expiresAt]
      properties:
        required: {type: integer}
        by: {type: array, items: {$ref: "#/components/schemas/Actor"}}
        expiresAt: {type: string, format: date-time}

    RevealRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        container: {type: string, maxLength: 253}
        kind: {allOf: [{$ref: "#/components/schemas/Kind"}], x-go-type-skip-optional-pointer: false, description: The default is `env`.}
        name: {type: string, maxLength: 1024}
        proposedBy: {type: string, maxLength: 64, description: "The id of a change or a rollout that awaits approval, to read the value that it would set."}
        reason: {$ref: "#/components/schemas/Reason"}

    TargetRef:
      type: object
      required: [id, ref, name]
      properties:
        id: {type: string}
        ref: {type: string}
        name: {type: string}

    Target:
      type: object
      required: [id, ref, name, platform, kind, unfinished]
      properties:
        id: {type: string}
        ref: {type: string}
        name: {type: string}
        platform: {type: string, example: containerapps}
        kind: {type: string, example: containerApp}
        paused: {type: boolean, description: Whether writing to this target in particular is paused.}
        unfinished: {type: integer, description: How many of its changes are queued or running.}
        waitingFor: {type: string, description: What holds them up.}

    TargetList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Target"}}
        warnings: {type: array, x-go-type-skip-optional-pointer: false, description: "Why a list may be empty, if Amend cannot list its targets.", items: {$ref: "#/components/schemas/Notice"}}
        nextCursor: {type: string, description: Absent on the last page.}

    LiveTarget:
      allOf:
        - $ref: "#/components/schemas/Target"
        - type: object
          required: [containers]
          properties:
            owner: {$ref: "#/components/schemas/Owner"}
            revision: {type: string, description: "The newest revision, whose settings these are and which a change edits."}
            traffic: {type: array, description: "The revisions that serve, where several can be active.", items: {$ref: "#/components/schemas/Route"}}
            busy: {type: boolean, description: "A write is in progress, and this is what it submitted."}
            lastWriteFailed: {type: boolean, description: "The last write failed, and this may be what it submitted rather than what runs."}
            containers: {type: array, description: "A ConfigMap has one with no name, whose variables are its keys.", items: {$ref: "#/components/schemas/Container"}}
            secrets: {type: array, description: "An app's secrets, or the keys of a Kubernetes Secret.", items: {$ref: "#/components/schemas/Secret"}}
            uses: {type: array, description: The secrets and ConfigMaps that it reads., items: {$ref: "#/components/schemas/Use"}}
            readers: {type: array, description: "For a ConfigMap or a Secret, the workloads that read it.", items: {$ref: "#/components/schemas/Reader"}}

    Restarts:
      type: array
      description: The references of the workloads that restart so that a secret or a key takes effect, or because that was asked.
      items: {type: string}

    Secret:
      type: object
      required: [name]
      properties:
        name: {type: string}
        keyVaultUrl: {type: string}
        identity: {type: string}

    Use:
      type: object
      required: [kind, name, by]
      properties:
        kind: {type: string, description: "`secret` or `configmap`."}
        name: {type: string}
        ref: {type: string, description: "Its reference, if it is a target of its own."}
        key: {type: string, description: "The key that is read, if not all are."}
        by: {type: string, description: "What reads it, in words."}
        container: {type: string, description: The container to which it gives variables.}
        variable: {type: string, description: "The variable that it gives. Without this it gives one for each key, after `prefix`."}
        prefix: {type: string}
        optional: {type: boolean}

    Reader:
      type: object
      required: [target, uses]
      properties:
        target: {$ref: "#/components/schemas/TargetRef"}
        uses: {type: array, items: {$ref: "#/components/schemas/Use"}}

    Container:
      type: object
      required: [name, env, probes]
      properties:
        name: {type: string}
        init: {type: boolean}
        env: {type: array, description: In the platform's order., items: {$ref: "#/components/schemas/Variable"}}
        probes: {$ref: "#/components/schemas/Probes"}

    Probes:
      type: object
      properties:
        liveness: {$ref: "#/components/schemas/Probe"}
        readiness: {$ref: "#/components/schemas/Probe"}
        startup: {$ref: "#/components/schemas/Probe"}

    Variable:
      type: object
      required: [name]
      properties:
        name: {type: string}
        value: {type: string, x-go-type-skip-optional-pointer: false}
        secretRef: {type: string}
        valueFrom: {$ref: "#/components/schemas/ValueFrom"}
        masked: {type: boolean}
        erased: {type: boolean}
        fingerprint: {type: string}
        sticky: {type: boolean, description: It stays with its slot in a swap.}

    Event:
      type: object
      required: [position, type, time]
      description: |
        An event never holds a value. Read the change for that.

        | `type` | When |
        |---|---|
        | `change.accepted` | A change was committed |
        | `change.cancel_requested` | A caller cancelled it |
        | `change.approved`, `change.rejected` | An approver decided, or the time ran out |
        | `change.due`, `rollout.due` | The time of what was scheduled came |
        | `change.extended`, `change.kept` | Its expiry was moved to `expiresAt`, or dropped |
        | `change.expiry_failed` | The change in `reverts` could not be reverted in full when its time was up |
        | `change.finished` | It reached a final state |
        | `rollout.accepted`, `.approved`, `.rejected`, `.paused`, `.resumed`, `.cancel_requested`, `.finished` | The same for a rollout, whose `state` is given |
        | `write.started` | A write is about to be sent, for `changeIds` |
        | `write.accepted`, `write.failed` | The platform took it, or refused it or did not answer |
        | `write.verifying` | It was read back, and the health gate began |
        | `write.crossed` | It may have replaced another write to a site |
        | `write.set_aside`, `write.abandoned` | A later change went first; or an operator gave up on it |
        | `check.read` | A check gave the reading in `check` |
        | `rollback.started`, `.finished`, `.incomplete` | It is being undone, for `error`; it has been; or that was given up |
        | `rollback.unstuck` | A pod that held a rollback up was deleted |
        | `revision.deactivated` | A revision that was rolled back was switched off |
        | `request.refused`, `value.revealed` | A known caller was refused, or read a masked value |
        | `value.searched` | A caller had text looked for in masked values |
        | `target.tried` | A trial wrote to a scratch target |
        | `target.drifted` | An outside edit was seen; `undoes` lists the changes that it undid |
        | `owner.recorded`, `owner.forgotten` | Terraform was declared to own a target, or no longer to; `reason` has the address |
        | `value.erased` | Stored values were erased |
        | `config.loaded`, `config.rejected` | A version of the access file took effect, or did not |
        | `target.paused`, `target.resumed`, `service.paused`, `service.resumed` | Writing was paused or resumed |
      properties:
        position: {type: integer, format: int64}
        type: {type: string}
        time: {type: string, format: date-time}
        target: {$ref: "#/components/schemas/TargetRef"}
        changeId: {type: string}
        rolloutId: {type: string}
        changeIds: {type: array, items: {type: string}}
        actor: {$ref: "#/components/schemas/Actor"}
        reason: {type: string}
        reverts: {type: string}
        labels: {$ref: "#/components/schemas/Labels"}
        notBefore: {$ref: "#/components/schemas/NotBefore"}
        expiresAt: {type: string, format: date-time, x-go-type-skip-optional-pointer: false}
        correlationId: {type: string, description: Names a write in Azure's activity log.}
        proposedBy: {type: string, description: "The change or the rollout whose value was revealed, if it was not the live one."}
        undoes: {type: array, items: {type: string}}
        erased: {type: array, items: {type: string}}
        urgent: {type: boolean}
        override: {type: boolean}
        digest: {type: string, description: The SHA-256 of an access file.}
        operations: {type: array, items: {$ref: "#/components/schemas/EventEdit"}}
        diff: {type: array, items: {$ref: "#/components/schemas/EventEdit"}}
        state: {type: string, x-go-type: State, description: "A change's state, or a rollout's."}
        applied: {type: boolean, x-go-type-skip-optional-pointer: false}
        revision: {type: string}
        error: {$ref: "#/components/schemas/Failure"}
        check: {$ref: "#/components/schemas/Reading"}

    EventEdit:
      type: object
      required: [container, kind, name]
      properties:
        container: {type: string}
        kind: {$ref: "#/components/schemas/Kind"}
        name: {type: string}
        before: {$ref: "#/components/schemas/ValueRef"}
        after: {$ref: "#/components/schemas/ValueRef"}

    ValueRef:
      type: object
      x-go-type-skip-optional-pointer: false
      required: [ref, fingerprint]
      properties:
        ref: {type: string, description: "Names the encrypted value. For one that was only sent, both fields are empty without the right to reveal it."}
        fingerprint: {type: string}

    EventList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Event"}}
        nextCursor: {type: string, description: Absent when the page reaches the end of the log.}

    Labels:
      type: object
      maxProperties: 16
      description: What the change can be found by, such as a ticket.
      additionalProperties: {type: string, maxLength: 256}

    ReapplyRequest:
      type: object
      additionalProperties: false
      properties:
        reason: {$ref: "#/components/schemas/Reason"}
        healthGate: {$ref: "#/components/schemas/HealthGate"}
        acknowledge: {$ref: "#/components/schemas/Acknowledge"}
        override: {type: boolean}
        urgent: {$ref: "#/components/schemas/Urgent"}

    RestoreRequest:
      type: object
      additionalProperties: false
      required: [at]
      properties:
        at: {type: string, format: date-time}
        digest: {$ref: "#/components/schemas/Digest"}
        reason: {$ref: "#/components/schemas/Reason"}
        healthGate: {$ref: "#/components/schemas/HealthGate"}
        acknowledge: {$ref: "#/components/schemas/Acknowledge"}
        override: {type: boolean}
        urgent: {$ref: "#/components/schemas/Urgent"}

    EraseRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {type: string, minLength: 1, description: A variable or a probe.}
        changeId: {type: string, description: Erase only the value that this change set.}
        reason: {$ref: "#/components/schemas/Reason"}

    Erasure:
      type: object
      required: [erased]
      properties:
        erased: {type: integer}

    Blame:
      type: object
      required: [container, kind, name, current, source, time]
      properties:
        container: {type: string}
        kind: {$ref: "#/components/schemas/Kind"}
        name: {type: string}
        current: {$ref: "#/components/schemas/Value"}
        source: {type: string, enum: [change, outside, initial], description: "`initial` was there when Amend first saw the target."}
        time: {type: string, format: date-time}
        changeId: {type: string}
        actor: {$ref: "#/components/schemas/Actor"}
        reason: {type: string}

    BlameList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Blame"}}

    Drift:
      type: object
      required: [target, time, diff]
      properties:
        target: {$ref: "#/components/schemas/TargetRef"}
        time: {type: string, format: date-time, description: When it was seen.}
        actor: {$ref: "#/components/schemas/Actor"}
        diff: {type: array, items: {$ref: "#/components/schemas/DiffEntry"}}
        undoes: {type: array, items: {type: string}}

    DriftList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Drift"}}
        nextCursor: {type: string}

    Checkpoint:
      type: object
      required: [size, root, note, key]
      properties:
        size: {type: integer, format: int64, minimum: 0}
        root: {type: string}
        note: {type: string, description: "A signed note of three lines: the log's name, its size and its root."}
        key: {type: string, description: Verifies the note.}

    Proof:
      type: object
      required: [hashes]
      properties:
        hashes: {type: array, items: {type: string}}

    Leaf:
      type: object
      required: [position, body, hash]
      properties:
        position: {type: integer, format: int64, minimum: 0}
        body: {type: string, format: byte}
        hash: {type: string, description: The one in the tree.}
        done: {type: boolean, description: The history says that the event's change has ended.}
        history: {allOf: [{$ref: "#/components/schemas/Event"}], x-go-type-skip-optional-pointer: false, description: The same event made again from what history queries read.}

    LeafList:
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Leaf"}}
        unlogged: {type: array, items: {type: string}, description: "At the end, changes that have no event."}

    Problem:
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code: {type: string}
        detail: {type: string}
        requestId: {type: string, description: Also in the server's log and in `X-Request-Id`.}
        errors: {type: array, items: {$ref: "#/components/schemas/FieldError"}}
      example:
        type: about:blank
        title: Unprocessable Entity
        status: 422
        code: invalid_request
        detail: "/operations/0/name: a variable needs a name"
        errors: [{pointer: /operations/0/name, detail: a variable needs a name}]

    FieldError:
      type: object
      required: [detail]
      properties:
        pointer: {type: string, description: A JSON pointer into the body.}
        parameter: {type: string, description: The name of a header or a query parameter.}
        detail: {type: string}
