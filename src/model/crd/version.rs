//! The order of API versions.

use kube::core::Version;

/// Sorts as Kubernetes does to choose a preferred version: `v1alpha1`, `v2beta1`, `v1`, `v2`.
pub fn priority(name: &str) -> impl Ord + use<> {
    Version::parse(name).priority()
}

/// Whether `name` came before `other`. Unlike by priority, `v1` is older than `v2alpha1`.
pub fn is_older(name: &str, other: &str) -> bool {
    match (Version::parse(name), Version::parse(other)) {
        // Such names tend to hold a date, as in v1api20220701.
        (Version::Nonconformant(name), Version::Nonconformant(other)) => name < other,
        (name, other) => name.generation() < other.generation(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stable_version_goes_before_a_newer_alpha() {
        assert!(priority("v1") > priority("v2alpha1") && is_older("v1", "v2alpha1"));
        assert!(is_older("v1api20220701", "v1api20240301") && !is_older("v1", "v1beta1"));
    }
}
