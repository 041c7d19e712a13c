//! Symbolic indices: sums of bounded terms, with division and comparison simplified by those bounds.

use std::collections::BTreeMap;
use std::ops::{Add, Mul};

/// `constant + sum of factor * atom`. Every factor is positive and every atom lies in `0..=max`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Index {
    terms: BTreeMap<usize, i64>,
    pub constant: i64,
}

impl Index {
    pub fn fixed(value: usize) -> Self {
        Self { terms: BTreeMap::new(), constant: value as i64 }
    }

    pub fn as_fixed(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The largest number that divides every factor, or 0 without terms.
    pub fn step(&self) -> i64 {
        self.terms.values().fold(0, |all, &factor| gcd(all, factor))
    }

    /// `(whole, rest)` such that `self = whole * divisor + rest`, where `rest` is never negative.
    fn split(&self, divisor: i64) -> (Self, Self) {
        let part = |divisible: bool, scale: i64, constant: i64| {
            let chosen = self.terms.iter().filter(|(_, factor)| (*factor % divisor == 0) == divisible);
            Self { terms: chosen.map(|(&atom, factor)| (atom, factor / scale)).collect(), constant }
        };
        (part(true, divisor, self.constant.div_euclid(divisor)), part(false, 1, self.constant.rem_euclid(divisor)))
    }
}

impl Add<&Index> for Index {
    type Output = Self;

    fn add(mut self, other: &Self) -> Self {
        for (&atom, factor) in &other.terms {
            *self.terms.entry(atom).or_default() += factor;
        }
        self + other.constant
    }
}

impl Add<i64> for Index {
    type Output = Self;

    fn add(self, offset: i64) -> Self {
        Self { constant: self.constant + offset, ..self }
    }
}

impl Mul<usize> for &Index {
    type Output = Index;

    fn mul(self, scale: usize) -> Index {
        let scale = scale as i64;
        let terms = self.terms.iter().filter(|_| scale > 0).map(|(&atom, factor)| (atom, factor * scale)).collect();
        Index { terms, constant: self.constant * scale }
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[derive(Debug, Clone, PartialEq)]
enum Meaning {
    /// A C++ expression of type `int`.
    Given(String),
    Quotient(Index, i64),
    Remainder(Index, i64),
}

/// The atoms of one generated function.
#[derive(Debug, Default)]
pub struct Atoms(Vec<(Meaning, i64)>);

/// The outcome of a comparison.
#[derive(Debug, PartialEq)]
pub enum Test {
    Known(bool),
    Open(String),
}

impl Atoms {
    /// An index whose value, from 0 to `size - 1`, is that of a C++ expression.
    pub fn given(&mut self, expression: &str, size: usize) -> Index {
        self.atom(Meaning::Given(expression.to_owned()), size as i64 - 1)
    }

    fn atom(&mut self, meaning: Meaning, max: i64) -> Index {
        if max <= 0 {
            return Index::default();
        }
        let entry = (meaning, max);
        let known = self.0.iter().position(|other| *other == entry);
        let atom = known.unwrap_or_else(|| {
            self.0.push(entry);
            self.0.len() - 1
        });
        Index { terms: BTreeMap::from([(atom, 1)]), constant: 0 }
    }

    pub fn max(&self, index: &Index) -> i64 {
        index.constant + index.terms.iter().map(|(&atom, factor)| factor * self.0[atom].1).sum::<i64>()
    }

    /// Floored quotient and remainder.
    pub fn div_mod(&mut self, index: &Index, divisor: usize) -> (Index, Index) {
        let divisor = divisor as i64;
        let (whole, rest) = index.split(divisor);
        let max = self.max(&rest);
        if max < divisor {
            return (whole, rest);
        }
        // Low terms that stay under a common divisor cannot carry, so they pass straight to the remainder.
        let units = rest.terms.values().map(|&factor| gcd(factor, divisor)).filter(|&unit| unit > 1);
        if let Some(unit) = units.filter(|&unit| self.max(&rest.split(unit).1) < unit).max() {
            let (high, low) = rest.split(unit);
            let (quotient, remainder) = self.div_mod(&high, (divisor / unit) as usize);
            return (whole + &quotient, &remainder * unit as usize + &low);
        }
        let quotient = self.atom(Meaning::Quotient(rest.clone(), divisor), max / divisor);
        (whole + &quotient, self.atom(Meaning::Remainder(rest, divisor), divisor - 1))
    }

    /// The coordinates of a row-major position. The first is not wrapped.
    pub fn unravel(&mut self, position: &Index, sizes: &[usize]) -> Vec<Index> {
        let mut coordinates = vec![Index::default(); sizes.len()];
        let Some(first) = sizes.iter().position(|&size| size > 1) else { return coordinates };
        let mut rest = position.clone();
        for axis in (first + 1..sizes.len()).rev() {
            (rest, coordinates[axis]) = self.div_mod(&rest, sizes[axis]);
        }
        coordinates[first] = rest;
        coordinates
    }

    /// The sum of coordinates times strides, with quotients and remainders that belong together rejoined.
    pub fn ravel(&self, coordinates: &[Index], strides: &[usize]) -> Index {
        let mut sum = coordinates.iter().zip(strides).fold(Index::default(), |sum, (at, &stride)| sum + &(at * stride));
        while let Some((remainder, quotient, whole)) = self.find_halves(&sum) {
            sum.terms.remove(&remainder);
            sum.terms.remove(&quotient);
            sum = sum + &whole;
        }
        sum
    }

    fn find_halves(&self, sum: &Index) -> Option<(usize, usize, Index)> {
        sum.terms.iter().find_map(|(&remainder, &factor)| {
            let Meaning::Remainder(dividend, divisor) = &self.0[remainder].0 else { return None };
            let partner = Meaning::Quotient(dividend.clone(), *divisor);
            let (&quotient, _) =
                sum.terms.iter().find(|(atom, other)| **other == factor * divisor && self.0[**atom].0 == partner)?;
            Some((remainder, quotient, dividend * factor as usize))
        })
    }

    /// Whether `index < bound`, in a form that neighbouring indices share where they can.
    pub fn less(&self, index: &Index, bound: i64) -> Test {
        if self.max(index) < bound || index.constant >= bound {
            return Test::Known(index.constant < bound);
        }
        let step = index.step();
        let limit = (bound - index.constant + step - 1) / step;
        Test::Open(format!("{} < {limit}", self.text(&Index { constant: 0, ..index.split(step).0 })))
    }

    /// The index as a C++ `int`. Repeated divisions are left for the compiler to share.
    pub fn text(&self, index: &Index) -> String {
        let terms = index.terms.iter().map(|(&atom, factor)| match &self.0[atom].0 {
            Meaning::Given(expression) => format!("{expression} * {factor} + "),
            Meaning::Quotient(of, by) => format!("(int)((unsigned){} / {by}) * {factor} + ", self.text(of)),
            Meaning::Remainder(of, by) => format!("(int)((unsigned){} % {by}) * {factor} + ", self.text(of)),
        });
        format!("({}{})", terms.collect::<String>(), index.constant)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(atoms: &Atoms, index: &Index, given: &[i64]) -> i64 {
        let of_atom = |atom: usize| match &atoms.0[atom].0 {
            Meaning::Given(name) => given[name.parse::<usize>().unwrap()],
            Meaning::Quotient(of, by) => value(atoms, of, given) / by,
            Meaning::Remainder(of, by) => value(atoms, of, given) % by,
        };
        index.constant + index.terms.iter().map(|(&atom, factor)| of_atom(atom) * factor).sum::<i64>()
    }

    #[test]
    fn simplified_division_equals_plain_division() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut atoms = Atoms::default();
            let sizes = [rng.usize(1..9), rng.usize(1..30), rng.usize(1..5)];
            let mut index = Index::default() + rng.i64(-40..40);
            for (name, &size) in sizes.iter().enumerate() {
                index = index + &(&atoms.given(&name.to_string(), size) * [1, 2, 3, 4, 8, 12, 24][rng.usize(..7)]);
            }
            let divisor = rng.usize(1..33);
            let (quotient, remainder) = atoms.div_mod(&index, divisor);
            let rejoined = atoms.ravel(&[quotient.clone(), remainder.clone()], &[divisor, 1]);
            let given = sizes.map(|size| rng.i64(0..size as i64));
            let plain = value(&atoms, &index, &given);
            assert_eq!(value(&atoms, &quotient, &given), plain.div_euclid(divisor as i64));
            assert_eq!(value(&atoms, &remainder, &given), plain.rem_euclid(divisor as i64));
            assert_eq!(value(&atoms, &rejoined, &given), plain);
            assert!(value(&atoms, &quotient, &given) <= atoms.max(&quotient));
        }
    }

    #[test]
    fn the_lanes_of_an_octet_share_one_test_and_one_quotient() {
        let mut atoms = Atoms::default();
        let octet = &atoms.given("t", 100) * 8;
        assert_eq!(atoms.less(&octet, 64), atoms.less(&(octet.clone() + 7), 64));
        assert_eq!(atoms.div_mod(&octet, 80).0, atoms.div_mod(&(octet.clone() + 7), 80).0);
        assert_eq!(atoms.less(&octet, 800), Test::Known(true));
        assert_eq!(atoms.less(&octet, 0), Test::Known(false));
    }
}
