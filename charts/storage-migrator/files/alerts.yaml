groups:
  - name: storage-migrator
    rules:
      - alert: StorageMigratorBlocked
        expr: max by (resource, reason) (storage_migrator_resource_blocked) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The migration of {{ $labels.resource }} is blocked by {{ $labels.reason }}."
          description: "For the objects and the way out, run: kubectl describe storagemigrations"
          runbook_url: "docs/reference/reasons.md#{{ $labels.reason | toLower }}"
      - alert: StorageMigratorValuesLost
        # The series begins with its first loss, which increase() alone would not count.
        expr: >-
          max by (resource) (increase(storage_migrator_values_lost_total[1d]) > 0
          or (storage_migrator_values_lost_total > 0 unless storage_migrator_values_lost_total offset 1d))
        labels:
          severity: critical
        annotations:
          summary: "Another client's write has removed values of {{ $labels.resource }}."
          description: "They were saved first. For the objects and the command that puts them back, run: kubectl describe storagemigrations"
          runbook_url: "docs/reference/reasons.md#valueslost"
      - alert: StorageMigratorChangeRefused
        # A refusal before a new pod's first scrape would escape increase() alone.
        expr: >-
          max(increase(storage_migrator_guard_decisions_total{verdict="denied"}[1h]) > 0
          or (storage_migrator_guard_decisions_total{verdict="denied"} > 0
          unless storage_migrator_guard_decisions_total offset 1h))
        labels:
          severity: warning
        annotations:
          summary: The guard has refused a change of a CRD, so an upgrade or an uninstall is incomplete.
          description: "For the CRD, the sender and the way out, run: kubectl get events --namespace default --field-selector reason=ChangeRefused"
          runbook_url: "docs/guides/troubleshooting.md#the-guard-has-refused-a-change"
      - alert: StorageMigratorCrdsNeedMigration
        expr: max(storage_migrator_crds_needing_migration) > 0
        for: 6h
        labels:
          severity: info
        annotations:
          summary: CRDs still list an old stored version.
          description: "A release that drops that version will be refused, on {{ $value }} of the CRDs. To list them: storage-migrator status"
          runbook_url: "docs/guides/troubleshooting.md#crds-still-need-migration"
      - alert: StorageMigratorDeprecatedVersionHeld
        expr: max by (resource, version, reason) (storage_migrator_version_held{deprecated="true",reason!="OutOfScope"}) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The deprecated version {{ $labels.version }} of {{ $labels.resource }} is held by {{ $labels.reason }}."
          description: "The release that drops it will fail, or break something. For the way out, run: storage-migrator status {{ $labels.resource }}"
          runbook_url: "docs/reference/reasons.md#{{ $labels.reason | toLower }}"
      - alert: StorageMigratorNoLeader
        expr: absent(storage_migrator_leader == 1)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No storage-migrator replica is working.
          description: The controller is down, cannot take its Lease, or is not scraped. Nothing is migrated meanwhile.
          runbook_url: "docs/guides/troubleshooting.md#no-replica-is-working"
