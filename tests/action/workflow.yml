# actionlint checks action.yml through a workflow that uses it. This one names every input and output.
on:
  issues:
    types: [labeled]

jobs:
  task:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - id: here
        uses: ./
        with:
          task: ${{ github.event.issue.body }}
          dir: .
          pattern: code-review
          params: base=main
          model: sonnet
          verify: npm test
          sandbox: false
          strict: false
          in-place: true
          binary: ./hermes-host
      - id: there
        uses: ./
        with:
          task: ${{ github.event.issue.body }}
          url: https://hermes.example.org
          token: ${{ secrets.HERMES_HOST_TOKEN }}
          repo: https://github.com/${{ github.repository }}
          base: main
          cost-cap: 1
          time-limit: 30m
          land: pr
      - if: always()
        run: env
        env:
          STATUS: ${{ steps.here.outputs.status }}
          TASK_ID: ${{ steps.here.outputs.task-id }}
          SUMMARY: ${{ steps.here.outputs.summary }}
          COST_USD: ${{ steps.here.outputs.cost-usd }}
          VERIFIED: ${{ steps.here.outputs.verified }}
          BRANCH: ${{ steps.there.outputs.branch }}
          PULL_REQUEST: ${{ steps.there.outputs.pull-request }}
          OUTCOME_FILE: ${{ steps.there.outputs.outcome-file }}
