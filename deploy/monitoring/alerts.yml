# Rules for Prometheus. docs/operations.md says what to do about each.
groups:
  - name: threadline
    rules:
      - alert: ThreadlineServiceDown
        expr: >-
          group by (namespace, service) (max_over_time(threadline_service_info[1d]))
          unless group by (namespace, service) (threadline_service_info)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No replica of {{ $labels.service }} answers."}

      # A gauge that could not be measured is NaN, the one value that differs from itself.
      - alert: ThreadlineCannotReachNats
        expr: group by (namespace, instance) (threadline_inbox_commands != threadline_inbox_commands)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot read the inbox."}

      - alert: ThreadlineCommandsWait
        expr: max by (namespace) (threadline_oldest_command_age_seconds) > 30
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A command has waited {{ $value | humanizeDuration }} for a worker."}

      - alert: ThreadlineProjectorHalted
        expr: max by (namespace) (threadline_projector_halted) == 1
        labels: {severity: critical}
        annotations: {summary: The log was lost or replaced. Postgres may have the only copy.}

      - alert: ThreadlineProjectorBehind
        expr: >-
          max by (namespace) (threadline_projector_lag_seconds) > 60
          or max by (namespace) (threadline_projector_lag_seconds) != max by (namespace) (threadline_projector_lag_seconds)
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Postgres is behind the log, or cannot be reached."}

      - alert: ThreadlineRequestsFail
        expr: >-
          sum by (namespace) (rate(threadline_gateway_requests_total{status=~"5.."}[5m]))
          / sum by (namespace) (rate(threadline_gateway_requests_total{route!~"/healthz|/metrics"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The gateways fail {{ $value | humanizePercentage }} of requests."}

      - alert: ThreadlineRunsFail
        expr: >-
          sum by (namespace, agent) (rate(threadline_runs_total{status="failed"}[10m]))
          / sum by (namespace, agent) (rate(threadline_runs_total[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.agent }} fail."}

      # A counter's series begins with its first count, which increase() does not see.
      - alert: ThreadlineToolCallLost
        expr: >-
          group by (namespace, agent) (
            increase(threadline_steps_total{kind="tool", status="lost"}[15m]) > 0
            or threadline_steps_total{kind="tool", status="lost"} unless threadline_steps_total offset 15m
          )
        labels: {severity: warning}
        annotations: {summary: "A tool call of {{ $labels.agent }} was lost, and may wait for a person."}
