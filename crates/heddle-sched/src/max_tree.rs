//! A tree over rows of numbers, where each inner row holds the largest of each column below it.

/// Every column of a row that stands for nothing.
pub(crate) const ABSENT: i64 = -1;

pub(crate) struct MaxTree {
    columns: usize,
    /// A power of two. Row 1 is the top, the children of row `r` are `2r` and `2r + 1`, and leaf 0 is row `leaves`.
    leaves: usize,
    cells: Vec<i64>,
}

/// The least that a row must have, in the columns from `first_column` on.
#[derive(Clone, Copy)]
pub(crate) struct Need<'a> {
    pub(crate) first_column: usize,
    pub(crate) amounts: &'a [i64],
    /// Whether the branch with less in column 0 is tried first, and not the one with more.
    pub(crate) prefers_less: bool,
}

impl MaxTree {
    pub(crate) fn new(columns: usize) -> MaxTree {
        MaxTree { columns, leaves: 1, cells: vec![ABSENT; 2 * columns] }
    }

    pub(crate) fn top(&self) -> &[i64] {
        self.row(1)
    }

    /// Returns whether the top row changed.
    pub(crate) fn set(&mut self, leaf: usize, values: &[i64]) -> bool {
        while leaf >= self.leaves {
            self.double();
        }
        let mut row = self.leaves + leaf;
        let mut changed = overwrite(&mut self.cells[row * self.columns..], values.iter().copied());
        while changed && row > 1 {
            row /= 2;
            changed = self.recompute(row);
        }
        changed
    }

    /// Offers `visit` the leaves that meet `need`, until it takes one.
    pub(crate) fn find<T>(&self, need: Need<'_>, visit: &mut impl FnMut(usize) -> Option<T>) -> Option<T> {
        self.find_below(1, need, visit)
    }

    fn find_below<T>(&self, row: usize, need: Need<'_>, visit: &mut impl FnMut(usize) -> Option<T>) -> Option<T> {
        if !need.amounts.iter().zip(&self.row(row)[need.first_column..]).all(|(need, most)| need <= most) {
            return None;
        }
        if row >= self.leaves {
            return visit(row - self.leaves);
        }
        let left = 2 * row;
        let (in_left, in_right) = (self.cells[left * self.columns], self.cells[(left + 1) * self.columns]);
        let first = left + usize::from(if need.prefers_less { in_right < in_left } else { in_left < in_right });
        self.find_below(first, need, visit).or_else(|| self.find_below(first ^ 1, need, visit))
    }

    fn row(&self, row: usize) -> &[i64] {
        &self.cells[row * self.columns..][..self.columns]
    }

    fn recompute(&mut self, row: usize) -> bool {
        let (above, below) = self.cells.split_at_mut(2 * row * self.columns);
        let (left, right) = below[..2 * self.columns].split_at(self.columns);
        overwrite(&mut above[row * self.columns..], left.iter().zip(right).map(|(left, right)| *left.max(right)))
    }

    fn double(&mut self) {
        let old_leaves = self.cells.split_off(self.leaves * self.columns);
        self.leaves *= 2;
        self.cells = vec![ABSENT; 2 * self.leaves * self.columns];
        self.cells[self.leaves * self.columns..][..old_leaves.len()].copy_from_slice(&old_leaves);
        (1..self.leaves).rev().for_each(|row| _ = self.recompute(row));
    }
}

/// Returns whether any cell changed.
fn overwrite(cells: &mut [i64], values: impl Iterator<Item = i64>) -> bool {
    cells
        .iter_mut()
        .zip(values)
        .fold(false, |changed, (cell, value)| changed | (std::mem::replace(cell, value) != value))
}
