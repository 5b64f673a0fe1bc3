rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a lasting block fires once for two replicas, and a brief one never
    interval: 1m
    input_series:
      - series: storage_migrator_resource_blocked{pod="a",resource="widgets.example.com",reason="DataLoss"}
        values: 1+0x20 stale
      - series: storage_migrator_resource_blocked{pod="b",resource="widgets.example.com",reason="DataLoss"}
        values: 1+0x20 stale
      - series: storage_migrator_resource_blocked{pod="a",resource="gadgets.example.com",reason="DataLoss"}
        values: 1+0x10 stale
    alert_rule_test:
      - {alertname: StorageMigratorBlocked, eval_time: 14m}
      - alertname: StorageMigratorBlocked
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, resource: widgets.example.com, reason: DataLoss}
            exp_annotations:
              summary: The migration of widgets.example.com is blocked by DataLoss.
              description: "For the objects and the way out, run: kubectl describe storagemigrations"
              runbook_url: https://example.com/docs/reference/reasons.md#dataloss
      - {alertname: StorageMigratorBlocked, eval_time: 22m}

  - name: the first loss of a resource fires at once and for a day, and so does a later one
    interval: 1m
    input_series:
      - series: storage_migrator_values_lost_total{pod="a",resource="widgets.example.com"}
        values: _x10 1+0x1800 3+0x20
    alert_rule_test:
      - {alertname: StorageMigratorValuesLost, eval_time: 5m}
      - alertname: StorageMigratorValuesLost
        eval_time: 12m
        exp_alerts: &lost
          - exp_labels: {severity: critical, resource: widgets.example.com}
            exp_annotations:
              summary: Another client's write has removed values of widgets.example.com.
              description: "They were saved first. For the objects and the command that puts them back, run: kubectl describe storagemigrations"
              runbook_url: https://example.com/docs/reference/reasons.md#valueslost
      - {alertname: StorageMigratorValuesLost, eval_time: 26h}
      - {alertname: StorageMigratorValuesLost, eval_time: 30h20m, exp_alerts: *lost}

  - name: a refusal fires at once and for an hour, also before a pod's first scrape
    interval: 1m
    input_series:
      - series: storage_migrator_guard_decisions_total{pod="a",verdict="denied"}
        values: 0+0x10 1+0x200
      - series: storage_migrator_guard_decisions_total{pod="a",verdict="warned"}
        values: 0+1x210
      - series: storage_migrator_guard_decisions_total{pod="b",verdict="denied"}
        values: _x120 1+0x90
    alert_rule_test:
      - {alertname: StorageMigratorChangeRefused, eval_time: 9m}
      - alertname: StorageMigratorChangeRefused
        eval_time: 12m
        exp_alerts: &refused
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The guard has refused a change of a CRD, so an upgrade or an uninstall is incomplete.
              description: "For the CRD, the sender and the way out, run: kubectl get events --namespace default --field-selector reason=ChangeRefused"
              runbook_url: https://example.com/docs/guides/troubleshooting.md#the-guard-has-refused-a-change
      - {alertname: StorageMigratorChangeRefused, eval_time: 80m}
      - {alertname: StorageMigratorChangeRefused, eval_time: 122m, exp_alerts: *refused}
      - {alertname: StorageMigratorChangeRefused, eval_time: 190m}

  - name: CRDs left for hours fire, until they are migrated
    interval: 1m
    input_series:
      - series: storage_migrator_crds_needing_migration{pod="a"}
        values: 3+0x400 0+0x20
    alert_rule_test:
      - {alertname: StorageMigratorCrdsNeedMigration, eval_time: 5h}
      - alertname: StorageMigratorCrdsNeedMigration
        eval_time: 6h5m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: CRDs still list an old stored version.
              description: "A release that drops that version will be refused, on 3 of the CRDs. To list them: storage-migrator status"
              runbook_url: https://example.com/docs/guides/troubleshooting.md#crds-still-need-migration
      - {alertname: StorageMigratorCrdsNeedMigration, eval_time: 6h50m}

  - name: a deprecated version that stays held fires, and one that is not deprecated or not looked at does not
    interval: 1m
    input_series:
      - series: storage_migrator_version_held{resource="widgets.example.com",version="v1beta1",deprecated="true",reason="StaleOwners"}
        values: 1+0x70 stale
      - series: storage_migrator_version_held{resource="widgets.example.com",version="v2",deprecated="false",reason="StaleOwners"}
        values: 1+0x90
      - series: storage_migrator_version_held{resource="gadgets.example.org",version="v1",deprecated="true",reason="OutOfScope"}
        values: 1+0x90
    alert_rule_test:
      - {alertname: StorageMigratorDeprecatedVersionHeld, eval_time: 30m}
      - alertname: StorageMigratorDeprecatedVersionHeld
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, resource: widgets.example.com, version: v1beta1, reason: StaleOwners}
            exp_annotations:
              summary: The deprecated version v1beta1 of widgets.example.com is held by StaleOwners.
              description: "The release that drops it will fail, or break something. For the way out, run: storage-migrator status widgets.example.com"
              runbook_url: https://example.com/docs/reference/reasons.md#staleowners
      - {alertname: StorageMigratorDeprecatedVersionHeld, eval_time: 80m}

  - name: a failover is quiet, and a standby that stays one is not
    interval: 1m
    input_series:
      - series: storage_migrator_leader{pod="a"}
        values: 1+0x10 stale
      - series: storage_migrator_leader{pod="b"}
        values: 0+0x12 1+0x27 0+0x30
    alert_rule_test:
      - {alertname: StorageMigratorNoLeader, eval_time: 30m}
      - alertname: StorageMigratorNoLeader
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No storage-migrator replica is working.
              description: The controller is down, cannot take its Lease, or is not scraped. Nothing is migrated meanwhile.
              runbook_url: https://example.com/docs/guides/troubleshooting.md#no-replica-is-working
