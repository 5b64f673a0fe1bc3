//! Which API groups count as custom. The chart's admission policy has the same rule.

/// Groups under `k8s.io` that only ever hold CRDs.
const CUSTOM_UNDER_K8S_IO: [&str; 8] = [
    "autoscaling.k8s.io",
    "gateway.networking.k8s.io",
    "groupsnapshot.storage.k8s.io",
    "inference.networking.k8s.io",
    "objectstorage.k8s.io",
    "policy.networking.k8s.io",
    "populator.storage.k8s.io",
    "snapshot.storage.k8s.io",
];

/// Whether the group cannot be one of Kubernetes' own, now or in a later release. Ours is left out too, or the controller's
/// account could accept a loss in someone's request.
pub fn is_custom(group: &str) -> bool {
    let is_under = |domain| group.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    CUSTOM_UNDER_K8S_IO.contains(&group)
        || (group.contains('.') && !["k8s.io", "kubernetes.io", "storage-migrator.io"].into_iter().any(is_under))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubernetes_own_groups_are_not_custom() {
        for group in ["example.com", "cluster.x-k8s.io", "gateway.networking.k8s.io", "k8s.io.example.com"] {
            assert!(is_custom(group), "{group}");
        }
        for group in ["", "apps", "*", "k8s.io", "rbac.authorization.k8s.io", "a.kubernetes.io", "storage-migrator.io"]
        {
            assert!(!is_custom(group), "{group}");
        }
    }

    #[test]
    fn the_chart_lists_the_same_groups() {
        let listed = std::fs::read_to_string("charts/storage-migrator/files/custom-groups.yaml").unwrap();
        assert_eq!(serde_saphyr::from_str::<Vec<String>>(&listed).unwrap(), CUSTOM_UNDER_K8S_IO);
    }
}
