name: hermes-host
description: Runs one task with a supervised coding agent, on the runner or on a serving host.

inputs:
  task:
    description: What to do, in plain words. It is passed as data, so it may be an issue's text.
    required: true
  url:
    description: A serving host to submit the task to. Without one, the task runs on the runner.
  token:
    description: A token of that host. The role `submit` is enough.
  dir:
    description: The folder to work in. With `url`, it is a folder of the host's.
  repo:
    description: A repository's URL, in place of a folder.
  base:
    description: The branch, tag or commit to start from.
  pattern:
    description: The pattern to use, instead of routing.
  params:
    description: The pattern's parameters, one KEY=VALUE on each line.
  model:
    description: The agent's model.
  verify:
    description: A shell command that must succeed. Never build it from an issue's text.
  cost-cap:
    description: The cost at which the run is stopped, in US dollars.
  time-limit:
    description: How long the run may take, such as 30m.
  land:
    description: "`commit`, `push` or `pr`: how far to land a task that passes its check with no warning."
  sandbox:
    description: "`false` runs the task outside the sandbox. On the runner, the sandbox needs Linux and bubblewrap."
  strict:
    description: "`false` only warns of a task that changed nothing or weakened the tests."
  in-place:
    description: "`true` makes a serving host work in `dir` itself, and not in a worktree."
  binary:
    description: The hermes-host to use. By default it is the one on the PATH, or else is built from this action's sources.

outputs:
  status:
    description: "`completed`, `failed`, `aborted` or `awaiting-confirm`; `error` if there is no outcome."
    value: ${{ steps.task.outputs.status }}
  task-id:
    description: The task's id.
    value: ${{ steps.task.outputs.task-id }}
  summary:
    description: The agent's last words, or why the task ended. It is untrusted text.
    value: ${{ steps.task.outputs.summary }}
  cost-usd:
    description: What it cost; empty if that is not known.
    value: ${{ steps.task.outputs.cost-usd }}
  verified:
    description: "`true` or `false`; empty if no check ran."
    value: ${{ steps.task.outputs.verified }}
  branch:
    description: The branch that it was landed on, or else that of its worktree.
    value: ${{ steps.task.outputs.branch }}
  pull-request:
    description: The URL of its pull request, if it opened one.
    value: ${{ steps.task.outputs.pull-request }}
  outcome-file:
    description: The path of a file with the whole outcome as JSON.
    value: ${{ steps.task.outputs.outcome-file }}

runs:
  using: composite
  steps:
    # Inputs travel in the environment. An expression inside `run` would be read by the shell.
    - id: task
      shell: bash
      run: exec python3 -I "$GITHUB_ACTION_PATH/.github/action/run.py"
      env:
        INPUT_TASK: ${{ inputs.task }}
        INPUT_URL: ${{ inputs.url }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_DIR: ${{ inputs.dir }}
        INPUT_REPO: ${{ inputs.repo }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_PATTERN: ${{ inputs.pattern }}
        INPUT_PARAMS: ${{ inputs.params }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_VERIFY: ${{ inputs.verify }}
        INPUT_COST_CAP: ${{ inputs.cost-cap }}
        INPUT_TIME_LIMIT: ${{ inputs.time-limit }}
        INPUT_LAND: ${{ inputs.land }}
        INPUT_SANDBOX: ${{ inputs.sandbox }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_IN_PLACE: ${{ inputs.in-place }}
        INPUT_BINARY: ${{ inputs.binary }}
