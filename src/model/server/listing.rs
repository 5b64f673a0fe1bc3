//! Whether a page of a LIST holds all that the API server put in it. A proxy that hides objects raises no error.

/// What one page says about its own length and about the rest of the list.
#[derive(Clone, Copy, Debug)]
pub struct PageCounts {
    /// How many items were asked for, and how many came.
    pub limit: u64,
    pub items: u64,
    pub is_last: bool,
    /// The server's `remainingItemCount`.
    pub remaining: Option<u64>,
}

impl PageCounts {
    /// How many objects there are from the start of this page on, by the server's own count. `None` if the page is
    /// short, or the count is missing: the server fills every page but the last, and counts the rest, unless something
    /// on the way has added a selector.
    pub fn total(self) -> Option<u64> {
        if self.is_last {
            return Some(self.items);
        }
        if self.items < self.limit {
            return None;
        }
        Some(self.items.saturating_add(self.remaining?))
    }

    /// `expected` is the total that another page of the same snapshot gave for this place.
    pub fn hides_objects(self, expected: Option<u64>) -> bool {
        self.total().is_none_or(|total| total < expected.unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_held_against_the_count_of_the_server() {
        for (case, items, is_last, remaining, expected, hides) in [
            ("a full page", 20, false, Some(5), Some(25), false),
            ("a full first page", 20, false, Some(5), None, false),
            ("the whole rest", 5, true, None, Some(5), false),
            ("an empty list", 0, true, None, Some(0), false),
            ("a short page", 19, false, Some(5), None, true),
            ("a short last page", 4, true, None, Some(5), true),
            ("a selector was added", 20, false, None, None, true),
            ("a page was filled up from the next", 20, false, Some(3), Some(25), true),
        ] {
            assert_eq!(PageCounts { limit: 20, items, is_last, remaining }.hides_objects(expected), hides, "{case}");
        }
    }
}
