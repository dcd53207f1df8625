# Prometheus alert rules for the metrics that each round exports. docs/operations.md says where they go.
# They cover every feed. The label `feed` says whose config to give a command, as in `feedquota --config FILE doctor`.
groups:
  - name: feedquota
    rules:
      - alert: FeedquotaStaleQuotas
        expr: time() > feedquota_live_stale_timestamp_seconds
        labels: { severity: page }
        annotations:
          summary: "The live quotas of {{ $labels.feed }} are older than redis.stale_after. Run `feedquota doctor`."
      - alert: FeedquotaRoundFailed
        # Long enough for Airflow's retries. A hold refuses every round, and has its own alert.
        expr: feedquota_round_failed == 1 and on (feed) feedquota_hold_since_timestamp_seconds == 0
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: "The last round of {{ $labels.feed }} failed or was refused. The newest file in reports/ says why."
      - alert: FeedquotaLogIsSinking
        # A round that is not checked has no such figure, so the last one of two days counts.
        expr: last_over_time(feedquota_round_monthly_ratio[2d]) < 0.7
        labels: { severity: ticket }
        annotations:
          summary: "The {{ $labels.figure }} of {{ $labels.feed }} sank by over 30% within four weeks. Check what writes the click log."
      - alert: FeedquotaForgottenHold
        expr: time() - (feedquota_hold_since_timestamp_seconds > 0) > 12 * 3600
        labels: { severity: ticket }
        annotations:
          summary: "Publishing of {{ $labels.feed }} has been held for 12 hours. `feedquota status` says by whom."
      - alert: FeedquotaFeedWentSilent
        # FeedquotaNoMetrics is quiet while any other feed reports. A feed that is removed on purpose fires for a day.
        expr: max by (feed) (max_over_time(feedquota_round_timestamp_seconds[1d])) unless on (feed) feedquota_round_timestamp_seconds
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: "The metrics of {{ $labels.feed }} are no longer collected, so its other alerts cannot fire."
      - alert: FeedquotaNoMetrics
        expr: absent(feedquota_round_timestamp_seconds)
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: "No feedquota metrics are being collected, so the other alerts cannot fire."
      - alert: FeedquotaWorseThanBaseline
        # Three bad days, or a bad day that no later scorecard has replaced for three.
        expr: >-
          feedquota_scorecard_days_below_baseline >= 3
          or (min_over_time(feedquota_scorecard_days_below_baseline[3d]) > 0 and feedquota_scorecard_days_below_baseline offset 3d)
        labels: { severity: ticket }
        annotations:
          summary: "For 3 days, the quotas of {{ $labels.feed }} have fitted the clicks worse than counting would. See `feedquota scorecard`."
      - alert: FeedquotaMixIsNarrowing
        expr: feedquota_scorecard_narrowing > 0.1
        labels: { severity: ticket }
        annotations:
          summary: "The pages of {{ $labels.feed }} have lost over a tenth of their variety within 28 days. See `feedquota scorecard`."
      - alert: FeedquotaQuotasAreNotShown
        expr: feedquota_scorecard_quota_ignored == 1
        labels: { severity: ticket }
        annotations:
          summary: "The pages of {{ $labels.feed }} do not follow the quotas of {{ $labels.slot }} in the arm {{ $labels.arm }}. See `feedquota scorecard`."
      - alert: FeedquotaScorecardIsLate
        expr: time() - feedquota_scorecard_day_end_timestamp_seconds > 3 * 86400
        labels: { severity: ticket }
        annotations:
          summary: "No day of {{ $labels.feed }} has been scored for 3 days. Run `feedquota scorecard` to see why."
      - alert: FeedquotaGuardIsBroken
        expr: feedquota_experiment_guard_broken > 0
        labels: { severity: page }
        annotations:
          summary: "In {{ $labels.experiment }} on {{ $labels.feed }}, the arm {{ $labels.arm }} loses more in {{ $labels.metric }} than its guard accepts. See `feedquota experiment report`."
      - alert: FeedquotaExperimentIsUnwatched
        expr: time() - feedquota_experiment_day_end_timestamp_seconds > 3 * 86400
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.experiment }} on {{ $labels.feed }} has had no report for 3 days, so its guards cannot fire. Run `feedquota experiment report` to see why."
      - alert: FeedquotaReadersFallingBack
        # From the mixing service's own metrics. Some users are always new, so those count only when they are most.
        expr: >-
          sum by (job, feed) (rate(feedquota_reader_lookups_total{source=~"fallback|unavailable", reason!="unknown_user"}[5m]))
          / sum by (job, feed) (rate(feedquota_reader_lookups_total[5m])) > 0.05
          or sum by (job, feed) (rate(feedquota_reader_lookups_total{source=~"fallback|unavailable"}[5m]))
          / sum by (job, feed) (rate(feedquota_reader_lookups_total[5m])) > 0.5
        for: 10m
        labels: { severity: page }
        annotations:
          summary: "Readers in {{ $labels.job }} are not getting users' own quotas. The label `reason` of their lookups says why."
