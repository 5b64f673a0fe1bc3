//! The rates as an SVG bar chart. It has no background, and colours that show on white and on black.

use e2e::{Value, items, text};

use crate::contenders::{BARE_LOOP, BARE_RECIPE, KUBERNETES, PRODUCT};

const BARS: [(&str, &str); 4] =
    [(PRODUCT, "#2f81f7"), (BARE_LOOP, "#8c959f"), (BARE_RECIPE, "#8c959f"), (KUBERNETES, "#c9821a")];
const INK: &str = "#737d89";
const WIDTH: usize = 640;
const LABEL_WIDTH: f64 = 160.0;
const LONGEST_BAR: f64 = 420.0;
const ROW: usize = 20;

struct Bar {
    name: &'static str,
    colour: &'static str,
    rate: f64,
}

/// Draws those of the recorded cases that set the product against a yardstick.
pub fn draw(cases: &[&Value]) -> String {
    let groups: Vec<_> = cases.iter().map(|case| (text(&case["title"]), bars(case))).collect();
    let fastest = groups.iter().flat_map(|(_, bars)| bars).map(|bar| bar.rate).fold(0.0, f64::max);
    let mut y = ROW;
    let mut lines = vec![format!(r#"<text x="4" y="{y}" font-size="15">Objects a second (more is better)</text>"#)];
    for (title, bars) in groups.iter().filter(|(_, bars)| !bars.is_empty()) {
        y += ROW * 3 / 2;
        lines.push(format!(r#"<text x="4" y="{y}" font-weight="bold">{title}</text>"#));
        for Bar { name, colour, rate } in bars {
            y += ROW;
            let (length, top) = (LONGEST_BAR * rate / fastest, y - 12);
            lines.extend([
                format!(r#"<text x="{}" y="{y}" text-anchor="end">{name}</text>"#, LABEL_WIDTH - 8.0),
                format!(r#"<rect x="{LABEL_WIDTH}" y="{top}" width="{length:.0}" height="15" fill="{colour}"/>"#),
                format!(r#"<text x="{:.0}" y="{y}">{rate:.0}</text>"#, LABEL_WIDTH + length + 6.0),
            ]);
        }
    }
    let height = y + ROW / 2;
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">
<title>Objects migrated a second</title>
<g font-family="sans-serif" font-size="13" fill="{INK}">
{}
</g>
</svg>
"#,
        lines.join("\n")
    )
}

fn bars(case: &Value) -> Vec<Bar> {
    let bar = |(name, colour)| {
        let figure = items(&case["figures"]).iter().find(|figure| figure["name"] == name)?;
        Some(Bar { name, colour, rate: figure["value"].as_f64()? })
    };
    BARS.into_iter().filter_map(bar).collect()
}
