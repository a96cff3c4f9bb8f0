//! Sets of variables.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// The language allows no more variables in a pattern.
pub(super) const MAX_VARIABLES: usize = u64::BITS as usize;

/// Some of a pattern's variables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Set(u64);

impl Set {
    pub(super) const EMPTY: Self = Self(0);

    #[inline]
    pub(super) fn of(variable: usize) -> Self {
        Self(1 << variable)
    }

    #[inline]
    pub(super) fn contains(self, variable: usize) -> bool {
        self.0 >> variable & 1 == 1
    }

    #[inline]
    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    #[inline]
    pub(super) fn is_within(self, other: Self) -> bool {
        (self - other).is_empty()
    }

    #[inline]
    pub(super) fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    /// The set's member, if it has just one.
    #[inline]
    pub(super) fn sole(self) -> Option<usize> {
        self.0.is_power_of_two().then(|| self.0.trailing_zeros() as usize)
    }

    /// How many members are lower than the variable.
    #[inline]
    pub(super) fn rank(self, variable: usize) -> usize {
        (self.0 & ((1 << variable) - 1)).count_ones() as usize
    }

    /// The members, ascending.
    #[inline]
    pub(super) fn iter(self) -> impl Iterator<Item = usize> + Clone {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let lowest = (rest != 0).then(|| rest.trailing_zeros() as usize);
            rest &= rest.wrapping_sub(1);
            lowest
        })
    }

    pub(super) fn filter(self, keep: impl Fn(usize) -> bool) -> Self {
        self.iter().filter(|&variable| keep(variable)).collect()
    }

    /// Lists the subsets that are not empty, each after its own subsets.
    pub(super) fn subsets(self) -> impl Iterator<Item = Self> {
        let next = move |subset: u64| Some(subset.wrapping_sub(self.0) & self.0).filter(|&s| s > 0);
        std::iter::successors(next(0), move |&subset| next(subset)).map(Self)
    }
}

impl BitOr for Set {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Set {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl BitAnd for Set {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Set {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromIterator<usize> for Set {
    fn from_iter<I: IntoIterator<Item = usize>>(variables: I) -> Self {
        variables.into_iter().map(Self::of).collect()
    }
}

/// Collects the union of the sets.
impl FromIterator<Self> for Set {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        sets.into_iter().fold(Self::EMPTY, Self::bitor)
    }
}
