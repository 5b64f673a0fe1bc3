//! The YAML parser, set to accept what kubectl's does.

use serde_saphyr::granit_parser::input::{SkipTabs, WhitespaceResult};
use serde_saphyr::granit_parser::{self, BorrowedInput, Input, Parser, StrInput};

pub type Events<'a> = Parser<'a, Lenient<'a>>;

pub fn events(text: &str) -> Events<'_> {
    let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
    Parser::with_options(Lenient(StrInput::new(text)), options)
}

/// Lets a comment follow a closing quote or bracket with no space between them: `a: "b"# c`.
pub struct Lenient<'a>(StrInput<'a>);

macro_rules! forward {
    (& { $($name:ident($($argument:ident: $kind:ty),*) -> $result:ty;)* }) => {
        $(#[inline] fn $name(&self $(, $argument: $kind)*) -> $result { self.0.$name($($argument),*) })*
    };
    (&mut { $($name:ident($($argument:ident: $kind:ty),*) -> $result:ty;)* }) => {
        $(#[inline] fn $name(&mut self $(, $argument: $kind)*) -> $result { self.0.$name($($argument),*) })*
    };
}

impl Input for Lenient<'_> {
    fn skip_ws_to_eol_blanks(&mut self, skip_tabs: SkipTabs) -> (usize, WhitespaceResult) {
        let (skipped, found) = self.0.skip_ws_to_eol_blanks(skip_tabs);
        if skipped == 0 && self.0.look_ch() == '#' { (0, WhitespaceResult::new(false, true)) } else { (skipped, found) }
    }

    // The trait has defaults for half of these, but they go a character at a time.
    forward!(& {
        buflen() -> usize;
        bufmaxlen() -> usize;
        peek() -> char;
        peek_nth(n: usize) -> char;
        byte_offset() -> Option<usize>;
        slice_bytes(start: usize, end: usize) -> Option<&str>;
        next_is_document_indicator() -> bool;
        next_is_document_start() -> bool;
        next_is_document_end() -> bool;
    });
    forward!(&mut {
        lookahead(count: usize) -> ();
        raw_read_ch() -> char;
        raw_read_non_breakz_ch() -> Option<char>;
        skip() -> ();
        skip_n(count: usize) -> ();
        skip_while_non_breakz() -> usize;
        skip_while_blank() -> usize;
        fetch_block_scalar_line(out: &mut String) -> usize;
        take_quoted_scalar_ascii_chunk(single: bool) -> &str;
        take_quoted_scalar_chunk(single: bool) -> (&str, usize);
        fetch_plain_scalar_chunk(out: &mut String, count: usize, in_flow: bool) -> (bool, usize);
        skip_plain_scalar_chunk(count: usize, in_flow: bool) -> (bool, usize);
    });
}

impl<'a> BorrowedInput<'a> for Lenient<'a> {
    fn slice_borrowed(&self, start: usize, end: usize) -> Option<&'a str> {
        self.0.slice_borrowed(start, end)
    }
}
