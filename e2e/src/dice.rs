//! Repeatable choices.

use ring::digest::{SHA256, digest};

/// Hashes a seed and a counter, so that a seed means the same run in every build.
pub struct Dice {
    seed: u64,
    rolls: u64,
}

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self { seed, rolls: 0 }
    }

    /// Dice for another thread, whose rolls then leave ours alone.
    pub fn fork(&mut self) -> Self {
        Self::new(self.roll())
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.roll() % bound as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    fn roll(&mut self) -> u64 {
        self.rolls += 1;
        let hash = digest(&SHA256, &[self.seed.to_le_bytes(), self.rolls.to_le_bytes()].concat());
        u64::from_le_bytes(hash.as_ref()[..8].try_into().unwrap())
    }
}
