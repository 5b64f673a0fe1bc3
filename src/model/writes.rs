//! Which writes re-encode an object with its field owners and its generation intact.

use super::object::Object;
use super::owners::Relabelled;
use super::route::Route;
use super::schema::Violation;

/// From here on an object counts as near etcd's limit, which a cluster may have set lower than the default.
const LARGE: usize = 512 * 1024;
/// etcd's default limit, less room for the key and the transaction around the value.
const LARGEST: usize = 1536 * 1024 - 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    /// A merge patch, with relabelled owners if there are any. When it meets trouble, it may wipe them and answer 200.
    Patch,
    /// An apply of bare identity. It cannot relabel, but it fails rather than harm anything.
    Apply,
}

#[derive(Debug)]
pub struct Plan {
    /// The write that re-encodes the object.
    pub first: Write,
    /// Whether that write goes to `/status`.
    pub on_status: bool,
    pub relabelled: Option<Relabelled>,
    /// An apply fails once an owner names a version that the CRD no longer has.
    pub can_apply: bool,
    /// Whether a patch might wipe the owners in a way that a dry run shows.
    pub patch_is_risky: bool,
    /// Whether the relabelled owners might take the object past etcd's limit, which no dry run shows.
    pub patch_may_overflow: bool,
    pub violation: Option<Violation>,
}

impl Plan {
    /// Built-in resources have no owners to relabel, and no schema that we could read.
    pub const BUILT_IN: Self = Self {
        first: Write::Patch,
        on_status: false,
        relabelled: None,
        can_apply: true,
        patch_is_risky: false,
        patch_may_overflow: false,
        violation: None,
    };

    pub fn of(object: &Object, route: &Route) -> Self {
        let schema = route.definition.schema(&route.write.name);
        let gains_default = schema.would_default(&object.value);
        if object.owners.is_empty() {
            // An apply would invent an owner of the whole spec.
            return Self { on_status: gains_default && route.write.has_status, ..Self::BUILT_IN };
        }
        let relabelled = route.labels.relabel(&object.owners, route.definition.storage_schema());
        let can_apply = object.owners.iter().all(|owner| route.crd().version(owner.version()).is_some());
        // An apply stores no new default, but a patch does.
        let defaults =
            if gains_default { length(&schema.stored(&object.value)).saturating_sub(length(&object.value)) } else { 0 };
        let is_large = object.size + defaults > LARGE;
        let overflows = |relabelled: &Relabelled| {
            let growth = (defaults + length(&relabelled.owners)).saturating_sub(length(&object.owners));
            growth > 0 && object.size + growth > LARGEST
        };
        // Through another version, the new labels fit the object only once it has been pruned for storage.
        let is_direct = route.write.name == route.crd().storage_version;
        let patch_alone = !can_apply || (relabelled.is_some() && is_direct && !gains_default && !is_large);
        let violation = schema.violation(&object.value);
        let written_as = format!("{}/{}", route.crd().group, route.write.name);
        let needs_conversion =
            |relabelled: &Relabelled| relabelled.owners.iter().any(|owner| owner.api_version != written_as);
        Self {
            first: if patch_alone { Write::Patch } else { Write::Apply },
            on_status: false,
            patch_is_risky: violation.is_some() || relabelled.as_ref().is_some_and(needs_conversion),
            patch_may_overflow: is_large && relabelled.as_ref().is_some_and(overflows),
            relabelled,
            can_apply,
            violation,
        }
    }
}

fn length(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}
