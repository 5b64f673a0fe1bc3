//! Go's regular expressions, which the server uses, respelled for the `regex` crate.

use std::sync::LazyLock;

use regex::Regex;

/// `None` if the pattern is malformed, or too large.
pub fn compile(go_pattern: &str) -> Option<Regex> {
    Regex::new(&respell(go_pattern)).ok()
}

/// One piece of a pattern: quoted text, an escape, a class, a counted repetition or a character.
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    let class = r"\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]";
    built_in(&format!(r"(?s)\\Q.*?(?:\\E|$)|{ESCAPE}|{class}|\{{[0-9]+(?:,[0-9]*)?\}}|."))
});
static CLASS_MEMBER: LazyLock<Regex> = LazyLock::new(|| built_in(&format!(r"(?s)\[:\^?[a-z]+:\]|{ESCAPE}|.")));
const ESCAPE: &str = r"\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\0[0-7]{0,2}|\\[1-7][0-7]{1,2}|\\.";

/// Compiles a pattern that is part of this program.
#[expect(clippy::expect_used, reason = "no outside input gets here")]
pub fn built_in(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a built-in pattern is well formed")
}

fn respell(pattern: &str) -> String {
    let respell_piece = |piece: &str| match piece.as_bytes() {
        [b'\\', b'Q', ..] => regex::escape(piece[2..].strip_suffix(r"\E").unwrap_or(&piece[2..])),
        [b'\\', ..] => escape(piece),
        [b'[', .., b']'] => class(&piece[1..piece.len() - 1]),
        // A brace that starts no repetition is plain text in Go.
        b"{" | b"}" => regex::escape(piece),
        _ => piece.to_owned(),
    };
    PIECE.find_iter(pattern).map(|piece| respell_piece(piece.as_str())).collect()
}

/// Go's shorthand classes are ASCII, and any escaped punctuation stands for itself.
fn escape(piece: &str) -> String {
    let rest = &piece[1..];
    match rest {
        "d" => "[0-9]".to_owned(),
        "D" => "[^0-9]".to_owned(),
        "w" => "[0-9A-Za-z_]".to_owned(),
        "W" => "[^0-9A-Za-z_]".to_owned(),
        "s" => r"[\t\n\f\r ]".to_owned(),
        "S" => r"[^\t\n\f\r ]".to_owned(),
        "b" | "B" => format!("(?-u:{piece})"),
        "<" | ">" => rest.to_owned(),
        _ => u32::from_str_radix(rest, 8).map_or_else(|_| piece.to_owned(), |code| format!(r"\x{{{code:x}}}")),
    }
}

/// In Go, classes do not nest, `&&` and `--` are no operators, and a dash that ends no range is a dash.
fn class(body: &str) -> String {
    let (negation, body) = body.strip_prefix('^').map_or(("", body), |rest| ("^", rest));
    let members: Vec<String> = CLASS_MEMBER
        .find_iter(body)
        .map(|member| match member.as_str() {
            // Set apart from an escaped dash, until it is known whether it makes a range.
            "-" => "-".to_owned(),
            named if named.starts_with("[:") => named.to_owned(),
            escaped if escaped.starts_with('\\') => escape(escaped),
            plain => regex::escape(plain),
        })
        .collect();
    let literal = |member: &str| if member == "-" { r"\-".to_owned() } else { member.to_owned() };
    let is_class = |member: &str| ["[", r"\p", r"\P"].iter().any(|start| member.starts_with(start));
    let mut respelled = format!("[{negation}");
    let mut rest = members.as_slice();
    while let [first, after @ ..] = rest {
        respelled += &literal(first);
        rest = match after {
            [dash, last, after @ ..] if dash == "-" && !is_class(first) => {
                respelled += &format!("-{}", literal(last));
                after
            }
            _ => after,
        };
    }
    respelled + "]"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_what_go_matches() {
        for (pattern, matching, other) in [
            (r"^\d+$", "42", "٤٢"),
            (r"^\w+$", "a_1", "é"),
            (r"^\S+$", "a\u{a0}b", "a b"),
            (r"^[\w-.]+$", "a-b.c", "a/b"),
            (r"^[a-z0-9-_]+$", "a-_", "A"),
            (r"^[^\s]+$", "ab", "a b"),
            (r"^[[a]+$", "[a", "b"),
            (r"^[]a]+$", "]a", "b"),
            (r"^[a&&b~~]+$", "a&b~", "c"),
            (r"^[+--]+$", "+,-", "."),
            (r"^[a\-z]+$", "a-z", "b"),
            (r"^[[:alpha:]-]+$", "a-b", "1"),
            (r"^{{.*}}$", "{{a}}", "a"),
            (r"^a{2,3}b{,1}$", "aab{,1}", "aab"),
            (r"^\<a\>\/\_$", "<a>/_", "a"),
            (r"^\Qa.b\E+$", "a.bb", "axb"),
            (r"^\p{L}\pN\x41\101$", "é1AA", "11AA"),
            (r"(?i)^abc\b", "ABCé", "abcd"),
        ] {
            let regex = compile(pattern).unwrap_or_else(|| panic!("{pattern} as {}", respell(pattern)));
            assert!(regex.is_match(matching) && !regex.is_match(other), "{pattern} as {regex}");
        }
        assert!(compile("(?=a)").is_none() && compile("[a").is_none() && compile("a\\").is_none());
    }
}
