//! Fetches the next panel from memory while the arithmetic on this one runs.

/// A cursor that the inner loops advance. It paces itself by the number of steps that the last panel took, so that
/// memory is busy for the whole of a panel's work and not only while the panel is first read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lookahead {
    address: usize,
    bytes_per_step: usize,
    steps: usize,
}

impl Lookahead {
    const CACHE_LINE: usize = 64;

    /// Starts on `length` cells at `cells`. They are never read, so any address is allowed.
    #[inline]
    pub fn aim<T>(&mut self, cells: *const T, length: usize) {
        let bytes_per_step = (size_of::<T>() * length).div_ceil(self.steps.max(1)).min(Self::CACHE_LINE);
        *self = Self { address: cells as usize, bytes_per_step, steps: 0 };
    }

    /// A copy for a loop of `steps` steps to keep in registers; this cursor moves past them.
    #[inline(always)]
    pub(crate) fn take(&mut self, steps: usize) -> Lookahead {
        if self.address == 0 {
            // Prefetching an unmapped address costs a page walk each time.
            self.address = std::ptr::from_ref(&Self::CACHE_LINE) as usize;
        }
        let taken = *self;
        self.address = self.address.wrapping_add(steps * self.bytes_per_step);
        self.steps += steps;
        taken
    }

    #[inline(always)]
    pub(crate) fn step(&mut self) {
        prefetch_for(Use::Later, self.address as *const f64);
        self.address = self.address.wrapping_add(self.bytes_per_step);
    }

    /// `STEPS` steps, with half the requests where those reach every line: a repeated one holds up a stream of loads.
    #[inline(always)]
    pub(crate) fn steps<const STEPS: usize>(&mut self) {
        let is_slow = 2 * self.bytes_per_step <= Self::CACHE_LINE;
        for step in 0..STEPS {
            if step % 2 == 0 || !is_slow {
                prefetch_for(Use::Later, self.address as *const f64);
            }
            self.address = self.address.wrapping_add(self.bytes_per_step);
        }
    }
}

/// Starts bringing `length` cells into the cache. They are never read, so any address is allowed.
#[inline(always)]
pub fn fetch_cells(cells: *const f64, length: usize) {
    (0..length.div_ceil(8)).for_each(|line| prefetch_for(Use::Later, cells.wrapping_add(8 * line)));
}

/// When a cell that is fetched ahead will be read, which decides the cache that it goes to.
#[derive(Clone, Copy)]
pub(crate) enum Use {
    Soon,
    Later,
    Once,
}

#[inline(always)]
pub(crate) fn prefetch_for<T>(when: Use, cell: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_NTA, _MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match when {
            Use::Soon => _mm_prefetch::<_MM_HINT_T0>(cell.cast()),
            Use::Later => _mm_prefetch::<_MM_HINT_T1>(cell.cast()),
            Use::Once => _mm_prefetch::<_MM_HINT_NTA>(cell.cast()),
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (when, cell);
}
