//! This module holds a text's vector in one byte for each dimension. The rounding moves a cosine by
//! about a thousandth, and makes a search read a quarter as much.

use wide::{i8x16, i16x16, i32x8};

use crate::terms::text_key;

#[derive(Clone, PartialEq)]
pub struct Vector {
    /// The scale is one over the length of `parts`, or 0 if they are all 0.
    scale: f32,
    parts: Vec<i8>,
}

/// This identifies the model that has made a vector. A server may ignore the name that it is asked
/// for, as llama.cpp does, so a model is also known by what it makes of one fixed sentence.
#[derive(Clone)]
pub struct Model {
    pub name_key: i64,
    pub sample: Vector,
}

impl Vector {
    pub fn new(numbers: &[f32]) -> Self {
        let largest = numbers.iter().fold(f32::MIN_POSITIVE, |largest, it| largest.max(it.abs()));
        let parts: Vec<i8> =
            numbers.iter().map(|it| (it / largest * 127.0).round() as i8).collect();
        let length = parts.iter().map(|part| f32::from(*part).powi(2)).sum::<f32>().sqrt();
        Self { scale: if length > 0.0 { 1.0 / length } else { 0.0 }, parts }
    }

    pub fn dimensions(&self) -> usize {
        self.parts.len()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let parts = self.parts.iter().map(|part| part.cast_unsigned());
        self.scale.to_le_bytes().into_iter().chain(parts).collect()
    }

    pub fn cosine(&self, other: &Self) -> f32 {
        self.cosine_with_bytes(&other.to_bytes()).unwrap_or(0.0)
    }

    /// Returns the cosine with a stored vector, or `None` if the bytes are not what
    /// [`to_bytes`](Self::to_bytes) makes of a vector of this size.
    pub fn cosine_with_bytes(&self, bytes: &[u8]) -> Option<f32> {
        let (scale, parts) =
            bytes.split_first_chunk().filter(|it| it.1.len() == self.parts.len())?;
        let cosine = dot(&self.parts, parts) as f32 * self.scale * f32::from_le_bytes(*scale);
        (cosine.abs() <= 1.01).then_some(cosine)
    }
}

impl Model {
    pub fn new(name: &str, sample: Vector) -> Self {
        Self { name_key: text_key(name), sample }
    }

    /// `sample` is as [`Vector::to_bytes`] gives it. A model's answers vary a little with the batch.
    pub fn is(&self, name_key: i64, sample: &[u8]) -> bool {
        let is_close = self.sample.cosine_with_bytes(sample).is_some_and(|cosine| cosine > 0.98);
        name_key == self.name_key && (is_close || sample == self.sample.to_bytes())
    }
}

/// Computes sixteen products at a time. The compiler does not do that by itself when it optimises
/// for size.
fn dot(own: &[i8], stored: &[u8]) -> i32 {
    let widen = |block: &[i8; 16]| i16x16::from(i8x16::from_array(*block));
    let (own, own_rest) = own.as_chunks();
    let (stored, stored_rest) = wide::bytemuck::cast_slice(stored).as_chunks();
    let mut sums = i32x8::ZERO;
    for (a, b) in own.iter().zip(stored) {
        sums += widen(a).dot(widen(b));
    }
    let rest = own_rest.iter().zip(stored_rest).map(|(a, b)| i32::from(*a) * i32::from(*b));
    sums.reduce_add() + rest.sum::<i32>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_for_each_dimension_keeps_the_cosine() {
        let mut chance = fastrand::Rng::with_seed(1);
        let a: Vec<f32> = (0..405).map(|_| chance.f32() - 0.5).collect();
        let b: Vec<f32> = a.iter().map(|it| 40.0 * (it + chance.f32() - 0.5)).collect();
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let exact = dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt();
        assert!((Vector::new(&a).cosine(&Vector::new(&b)) - exact).abs() < 0.001);
        assert_eq!(Vector::new(&a).cosine(&Vector::new(&[0.0; 405])), 0.0);
        assert_eq!(Vector::new(&a).cosine_with_bytes(&[1; 9]), None);
    }
}
