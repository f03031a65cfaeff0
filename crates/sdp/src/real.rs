//! Arithmetic in either precision, on whichever SIMD registers the processor has.

use bytemuck::Pod;
use faer::traits::RealField;
use ndarray::NdFloat;
use pulp::Simd;

/// `f32` or `f64`.
pub trait Real: NdFloat + RealField + Pod + Default {
    /// One register of these numbers.
    #[doc(hidden)]
    type Lanes<S: Simd>: Pod;

    /// The nearest number of this precision.
    fn of(value: f64) -> Self;
    /// The same number in double precision.
    fn wide(self) -> f64;
    #[doc(hidden)]
    fn splat<S: Simd>(simd: S, value: Self) -> Self::Lanes<S>;
    #[doc(hidden)]
    fn times<S: Simd>(simd: S, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    #[doc(hidden)]
    fn minus<S: Simd>(simd: S, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    /// `a b + c`.
    #[doc(hidden)]
    fn fused<S: Simd>(simd: S, a: Self::Lanes<S>, b: Self::Lanes<S>, c: Self::Lanes<S>) -> Self::Lanes<S>;
    #[doc(hidden)]
    fn total<S: Simd>(simd: S, lanes: Self::Lanes<S>) -> Self;
}

macro_rules! real {
    ($real:ty, $lanes:ident, $splat:ident, $mul:ident, $sub:ident, $mul_add:ident, $sum:ident) => {
        impl Real for $real {
            type Lanes<S: Simd> = S::$lanes;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$lanes {
                simd.$splat(value)
            }
            #[inline(always)]
            fn times<S: Simd>(simd: S, a: S::$lanes, b: S::$lanes) -> S::$lanes {
                simd.$mul(a, b)
            }
            #[inline(always)]
            fn minus<S: Simd>(simd: S, a: S::$lanes, b: S::$lanes) -> S::$lanes {
                simd.$sub(a, b)
            }
            #[inline(always)]
            fn fused<S: Simd>(simd: S, a: S::$lanes, b: S::$lanes, c: S::$lanes) -> S::$lanes {
                simd.$mul_add(a, b, c)
            }
            #[inline(always)]
            fn total<S: Simd>(simd: S, lanes: S::$lanes) -> Self {
                simd.$sum(lanes)
            }
        }
    };
}

real!(f32, f32s, splat_f32s, mul_f32s, sub_f32s, mul_add_e_f32s, reduce_sum_f32s);
real!(f64, f64s, splat_f64s, mul_f64s, sub_f64s, mul_add_e_f64s, reduce_sum_f64s);

/// Entries that fill whole registers, as those registers.
#[inline(always)]
pub fn lanes<T: Real, S: Simd>(entries: &[T]) -> &[T::Lanes<S>] {
    bytemuck::cast_slice(entries)
}

/// Like [`lanes`], to write.
#[inline(always)]
pub fn lanes_mut<T: Real, S: Simd>(entries: &mut [T]) -> &mut [T::Lanes<S>] {
    bytemuck::cast_slice_mut(entries)
}
