//! Counts open watches from an API server's `/metrics` page.

use std::collections::HashMap;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Watches {
    pub cluster_wide: u64,
    /// On one namespace, or on one object.
    pub narrower: u64,
}

impl Watches {
    /// The garbage collector keeps one cluster-wide watch on any version that was ever the preferred one.
    pub fn has_client(self) -> bool {
        self.cluster_wide > 1 || self.narrower > 0
    }
}

/// By server, and then by group, version and resource.
#[derive(Debug, Default)]
pub struct OpenWatches(HashMap<String, HashMap<[String; 3], Watches>>);

impl OpenWatches {
    /// How the lines that matter begin. With a thousand CRDs, the others come to more than 50 MiB.
    pub const LINES: &[&str] = &["apiserver_longrunning_", "process_start_time_seconds"];

    /// A second page from the same server replaces the first. Servers are told apart by when they started.
    pub fn add_page(&mut self, page: &str) {
        // Before Kubernetes 1.23 the metric had only the second name, and for a while both.
        let names = ["apiserver_longrunning_requests{", "apiserver_longrunning_gauge{"];
        let name = if page.contains(names[0]) { names[0] } else { names[1] };
        let (mut server, mut watches) = ("", HashMap::<_, Watches>::new());
        for (series, value) in page.lines().filter_map(|line| line.rsplit_once(' ')) {
            if series == "process_start_time_seconds" {
                server = value;
            }
            let Some(labels) = series.strip_prefix(name).and_then(|rest| rest.strip_suffix('}')) else { continue };
            let label = |key: &str| {
                let quoted = labels.split(',').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
                quoted.unwrap_or_default().trim_matches('"')
            };
            if label("verb") == "WATCH" {
                let open =
                    watches.entry(["group", "version", "resource"].map(|key| label(key).to_owned())).or_default();
                *(if label("scope") == "cluster" { &mut open.cluster_wide } else { &mut open.narrower }) +=
                    value.parse().unwrap_or(0);
            }
        }
        self.0.insert(server.to_owned(), watches);
    }

    pub fn on(&self, group: &str, version: &str, plural: &str) -> Watches {
        let key = [group, version, plural].map(str::to_owned);
        self.0.values().filter_map(|server| server.get(&key)).fold(Watches::default(), |sum, open| Watches {
            cluster_wide: sum.cluster_wide + open.cluster_wide,
            narrower: sum.narrower + open.narrower,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_server_counts_once_under_either_name() {
        let line = |name: &str| {
            format!(
                "apiserver_longrunning_{name}{{group=\"g\",resource=\"r\",scope=\"cluster\",verb=\"WATCH\",version=\"v1\"}} 2\n"
            )
        };
        let (old, both) = (
            line("gauge") + "process_start_time_seconds 1\n",
            line("gauge") + &line("requests") + "process_start_time_seconds 2\n",
        );
        let mut watches = OpenWatches::default();
        [&old, &both, &both].into_iter().for_each(|page| watches.add_page(page));
        assert_eq!(watches.on("g", "v1", "r"), Watches { cluster_wide: 4, narrower: 0 });
        assert_eq!(watches.on("g", "v2", "r"), Watches::default());
    }
}
