//! The size of the record that Helm keeps of a release: the chart and its manifest, as JSON, gzipped, in base64.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzEncoder;
use serde_json::{Value, json};

use super::files::ChartFiles;

/// What a Secret or a ConfigMap can hold.
pub const LARGEST_RECORD: usize = 1 << 20;

/// The size, if it is above the limit. `rendered` is what `helm template --include-crds` printed.
pub fn excess(chart: &ChartFiles, rendered: &[u8]) -> Option<usize> {
    // Subcharts are not stored.
    let own = || chart.0.iter().filter(|(name, _)| !name.starts_with("charts/"));
    if own().map(|(_, bytes)| bytes.len()).sum::<usize>() + rendered.len() < LARGEST_RECORD / 2 {
        return None;
    }
    let files = own().filter(|(name, _)| !["Chart.yaml", "values.yaml"].contains(&name.as_str()));
    let files: Value =
        files.map(|(name, bytes)| json!({"name": name, "data": BASE64_STANDARD.encode(bytes)})).collect();
    let rendered = String::from_utf8_lossy(rendered);
    let is_template = |part: &&str| part.lines().next().is_some_and(|source| source.contains("/templates/"));
    let manifest: Vec<_> = rendered.split("---\n# Source: ").filter(is_template).collect();
    let record = json!({"files": files, "values": chart.default_values(), "manifest": manifest}).to_string();
    let excess = |level: Compression| {
        let packed = io::copy(&mut GzEncoder::new(record.as_bytes(), level), &mut io::sink()).ok()?;
        base64::encoded_len(packed as usize, true).filter(|bytes| *bytes > LARGEST_RECORD)
    };
    // Helm's level is slow, and what fits at the fastest fits at that one too.
    excess(Compression::fast()).and_then(|_| excess(Compression::best()))
}
