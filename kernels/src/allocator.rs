//! An allocator that keeps large buffers for reuse.
//!
//! The first write to fresh memory costs a page fault, which makes it several times slower than a write to memory that
//! the process has used before. Loops free and allocate matrices of the same few sizes, so large buffers are kept
//! when they are freed. Kept pages are handed out before any new ones are asked for, and those that would raise
//! the process's peak, or take it past a limit, are given back first.
#![allow(unsafe_code, reason = "an allocator is made of raw pointers and system calls")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Smaller requests go to the system allocator, which reuses them well.
const LARGE_FROM: usize = 128 << 10;
const HUGE_PAGE: usize = 2 << 20;
const PAGE: usize = 4 << 10;
const KEPT_BUFFERS: usize = 32;
/// Past its limit, the allocator still keeps one part in this many of it, for kernels' scratch space.
const ALWAYS_KEPT_PARTS: usize = 16;

/// Kept buffers may raise the peak by one part in this many, or by `LEAST_SLACK` if that is more.
const SLACK_PARTS: usize = 16;
const LEAST_SLACK: usize = 16 << 20;

#[derive(Clone, Copy)]
struct Mapping {
    address: usize,
    length: usize,
}

/// Freed mappings, the oldest first.
struct Kept {
    mappings: [Mapping; KEPT_BUFFERS],
    count: usize,
    bytes: usize,
    /// The most that has been in use since the last release.
    peak: usize,
}

impl Kept {
    fn remove(&mut self, index: usize) -> Mapping {
        let mapping = self.mappings[index];
        self.mappings.copy_within(index + 1..self.count, index);
        self.count -= 1;
        self.bytes -= mapping.length;
        mapping
    }

    fn take_exact(&mut self, length: usize) -> Option<Mapping> {
        let index = self.mappings[..self.count].iter().rposition(|mapping| mapping.length == length)?;
        Some(self.remove(index))
    }

    /// The mapping nearest in size. Small buffers are left alone: they are cheap to keep and likely to be wanted again.
    fn take_nearest(&mut self, length: usize) -> Option<Mapping> {
        let candidates = (0..self.count).filter(|&index| length.min(self.mappings[index].length) >= 8 * HUGE_PAGE);
        let index = candidates.min_by_key(|&index| self.mappings[index].length.abs_diff(length))?;
        Some(self.remove(index))
    }

    /// Keeps `mapping`, and gives up the oldest one if there is no room.
    fn keep(&mut self, mapping: Mapping) -> Option<Mapping> {
        let evicted = (self.count == KEPT_BUFFERS).then(|| self.remove(0));
        self.mappings[self.count] = mapping;
        self.count += 1;
        self.bytes += mapping.length;
        evicted
    }
}

pub struct ReusingAllocator {
    kept: Mutex<Kept>,
    allocated: AtomicUsize,
    limit: AtomicUsize,
}

impl Default for ReusingAllocator {
    fn default() -> Self {
        Self::new()
    }
}

impl ReusingAllocator {
    pub const fn new() -> Self {
        let kept = Kept { mappings: [Mapping { address: 0, length: 0 }; KEPT_BUFFERS], count: 0, bytes: 0, peak: 0 };
        Self { kept: Mutex::new(kept), allocated: AtomicUsize::new(0), limit: AtomicUsize::new(usize::MAX) }
    }

    /// Smaller allocations are left out of [`Self::allocated`], so that they pay nothing for it.
    pub const COUNTED_FROM: usize = 4 * PAGE;

    /// The bytes that an allocation of `size` takes.
    #[inline]
    pub fn footprint(size: usize) -> usize {
        let granule = if size < HUGE_PAGE { LARGE_FROM / 2 } else { HUGE_PAGE };
        if size < LARGE_FROM { size } else { size.next_multiple_of(granule) }
    }

    /// The footprint of what is allocated now.
    pub fn allocated(&self) -> usize {
        self.allocated.load(Relaxed)
    }

    /// From now on, freed buffers are kept only while they fit `bytes` together with those in use.
    pub fn keep_within(&self, bytes: usize) {
        self.limit.store(bytes, Relaxed);
    }

    /// Call this once, at the start. glibc would otherwise give its free pages back whenever 128 KiB have gathered, and
    /// a loop over small matrices would fault them in again in every iteration.
    pub fn prepare(&self) {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: this changes only when glibc returns free memory.
        unsafe {
            libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20)
        };
    }

    /// Returns the kept buffers to the system. A server calls this when it falls idle.
    pub fn release(&self) {
        let mut kept = self.kept();
        kept.peak = 0;
        while kept.count > 0 {
            unmap(kept.remove(0));
        }
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: this returns only memory that is free.
        unsafe {
            libc::malloc_trim(0)
        };
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A mapping of `length` bytes or null, and how many of its first bytes may have been used before.
    fn obtain(&self, length: usize) -> (*mut u8, usize) {
        let mut kept = self.kept();
        kept.peak = kept.peak.max(self.allocated());
        if let Some(mapping) = kept.take_exact(length) {
            return (mapping.address as *mut u8, length);
        }
        let nearest = kept.take_nearest(length);
        self.trim(kept);
        let Some(mapping) = nearest else { return (map(length), 0) };
        if mapping.length > length {
            self.give_back(Mapping { address: mapping.address + length, length: mapping.length - length });
            return (mapping.address as *mut u8, length);
        }
        let grown = remap(mapping, length);
        if grown.is_null() {
            self.give_back(mapping);
        }
        (grown, mapping.length)
    }

    fn give_back(&self, mapping: Mapping) {
        let mut kept = self.kept();
        let evicted = kept.keep(mapping);
        self.trim(kept);
        evicted.into_iter().for_each(unmap);
    }

    fn trim(&self, mut kept: MutexGuard<'_, Kept>) {
        let (limit, allocated) = (self.limit.load(Relaxed), self.allocated());
        kept.peak = kept.peak.max(allocated);
        let below_peak = kept.peak - allocated + (kept.peak / SLACK_PARTS).max(LEAST_SLACK);
        while kept.bytes > limit.saturating_sub(allocated).max(limit / ALWAYS_KEPT_PARTS).min(below_peak) {
            unmap(kept.remove(0));
        }
    }

    /// Notes that an allocation has gone from `old` bytes to `new`.
    #[inline]
    fn count(&self, old: usize, new: usize) {
        if old.max(new) >= Self::COUNTED_FROM {
            let [old, new] = [old, new].map(|size| if size < Self::COUNTED_FROM { 0 } else { Self::footprint(size) });
            self.allocated.fetch_add(new.wrapping_sub(old), Relaxed);
        }
    }

    /// Counts a change of size ahead of `change`, so that kept buffers make way for it, and takes it back on failure.
    #[inline]
    fn counted(&self, old: usize, new: usize, change: impl FnOnce() -> *mut u8) -> *mut u8 {
        self.count(old, new);
        let address = change();
        if address.is_null() {
            self.count(new, old);
        }
        address
    }
}

/// The length of the mapping that serves `layout`, if it is large.
#[inline]
fn mapped_length(layout: Layout) -> Option<usize> {
    (layout.size() >= LARGE_FROM && layout.align() <= PAGE).then(|| ReusingAllocator::footprint(layout.size()))
}

/// What the system allocator is asked for. From a few pages up, that starts on a cache line, as vector loads prefer.
#[inline]
fn system_layout(layout: Layout) -> Layout {
    if layout.size() < 4 * PAGE { layout } else { layout.align_to(64).unwrap_or(layout) }
}

fn map(length: usize) -> *mut u8 {
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: an anonymous mapping at an address of the system's choice aliases nothing.
    let address = unsafe { libc::mmap(ptr::null_mut(), length, protection, flags, -1, 0) };
    if address == libc::MAP_FAILED {
        return ptr::null_mut();
    }
    #[cfg(target_os = "linux")]
    // SAFETY: the range is the mapping just made, and the advice changes no contents.
    unsafe {
        libc::madvise(address, length, libc::MADV_HUGEPAGE)
    };
    address.cast()
}

/// `mapping` with its contents under a new length; or null, which leaves it as it was.
#[cfg(target_os = "linux")]
fn remap(mapping: Mapping, length: usize) -> *mut u8 {
    // SAFETY: the caller owns the mapping, and uses only the returned address if there is one.
    let address = unsafe { libc::mremap(mapping.address as *mut _, mapping.length, length, libc::MREMAP_MAYMOVE) };
    if address == libc::MAP_FAILED { ptr::null_mut() } else { address.cast() }
}

#[cfg(not(target_os = "linux"))]
fn remap(mapping: Mapping, length: usize) -> *mut u8 {
    let address = map(length);
    if !address.is_null() {
        // SAFETY: both mappings hold at least this many bytes, and the new one overlaps nothing.
        unsafe { ptr::copy_nonoverlapping(mapping.address as *const u8, address, mapping.length.min(length)) };
        unmap(mapping);
    }
    address
}

fn unmap(mapping: Mapping) {
    // SAFETY: the caller owns the mapping, and nothing points into it.
    unsafe { libc::munmap(mapping.address as *mut _, mapping.length) };
}

// SAFETY: a layout always goes the same way, to `System` or to a mapping of `mapped_length` bytes. Mappings are aligned
// to pages, and each is either kept or owned by one caller.
unsafe impl GlobalAlloc for ReusingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.counted(0, layout.size(), || match mapped_length(layout) {
            Some(length) => self.obtain(length).0,
            // SAFETY: the caller's promises about `layout` are passed on.
            None => unsafe { System.alloc(system_layout(layout)) },
        })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.counted(0, layout.size(), || {
            let Some(length) = mapped_length(layout) else {
                // SAFETY: the caller's promises about `layout` are passed on.
                return unsafe { System.alloc_zeroed(system_layout(layout)) };
            };
            let (address, used) = self.obtain(length);
            if !address.is_null() {
                // SAFETY: the mapping holds at least `layout.size()` bytes.
                unsafe { ptr::write_bytes(address, 0, used.min(layout.size())) };
            }
            address
        })
    }

    #[inline]
    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        self.count(layout.size(), 0);
        match mapped_length(layout) {
            Some(length) => self.give_back(Mapping { address: address as usize, length }),
            // SAFETY: `System` made this allocation, with this layout.
            None => unsafe { System.dealloc(address, system_layout(layout)) },
        }
    }

    #[inline]
    unsafe fn realloc(&self, address: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` is valid with this alignment.
        let resized = unsafe { Layout::from_size_align_unchecked(size, layout.align()) };
        match (mapped_length(layout), mapped_length(resized)) {
            (None, None) if system_layout(layout).align() == system_layout(resized).align() => {
                // SAFETY: `System` made this allocation, with this layout.
                self.counted(layout.size(), size, || unsafe { System.realloc(address, system_layout(layout), size) })
            }
            (Some(old), Some(new)) if old == new => address,
            (Some(old), Some(new)) if old >= HUGE_PAGE => self.counted(layout.size(), size, || {
                self.trim(self.kept());
                remap(Mapping { address: address as usize, length: old }, new)
            }),
            // SAFETY: the two allocations are distinct, and each holds the bytes copied.
            _ => unsafe {
                let moved = self.alloc(resized);
                if !moved.is_null() {
                    ptr::copy_nonoverlapping(address, moved, layout.size().min(size));
                    self.dealloc(address, layout);
                }
                moved
            },
        }
    }
}

/// A type for which zero bits are the number zero.
pub(crate) trait Float: Copy + Default + std::fmt::Debug + Send + Sync {}

impl Float for f64 {}
impl Float for f32 {}

/// `vec![0.0; length]`, but `None` instead of an abort when memory is refused.
pub(crate) fn zeroed<T: Float>(length: usize) -> Option<Vec<T>> {
    if length == 0 {
        return Some(Vec::new());
    }
    let layout = Layout::array::<T>(length).ok()?;
    // SAFETY: the layout is not empty.
    let cells = unsafe { std::alloc::alloc_zeroed(layout) }.cast::<T>();
    // SAFETY: the global allocator made room for `length` cells, and zero bits are a valid one.
    (!cells.is_null()).then(|| unsafe { Vec::from_raw_parts(cells, length, length) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_buffer_is_zeroed_on_request_and_keeps_its_contents_when_it_grows() {
        let allocator = ReusingAllocator::new();
        let bytes = |size| Layout::from_size_align(size, 8).unwrap();
        // SAFETY: each pointer is used within its layout, and freed once.
        unsafe {
            let first = allocator.alloc(bytes(40 << 20));
            first.write_bytes(7, 40 << 20);
            allocator.dealloc(first, bytes(40 << 20));

            let second = allocator.alloc_zeroed(bytes(20 << 20));
            assert_eq!(second, first);
            assert_eq!((*second, *second.add((20 << 20) - 1)), (0, 0));

            *second.add(5) = 9;
            let grown = allocator.realloc(second, bytes(20 << 20), 90 << 20);
            assert_eq!(*grown.add(5), 9);
            allocator.dealloc(grown, bytes(90 << 20));
        }
        assert_eq!(allocator.allocated(), 0);
        allocator.release();
    }

    #[test]
    fn kept_buffers_do_not_raise_the_peak() {
        let allocator = ReusingAllocator::new();
        let [small, large] = [40 << 20, 120 << 20].map(|size| Layout::from_size_align(size, 8).unwrap());
        // SAFETY: each pointer is freed once, with its layout.
        unsafe {
            [(); 4].map(|()| allocator.alloc(small)).into_iter().for_each(|freed| allocator.dealloc(freed, small));
            assert_eq!(allocator.kept().bytes, 160 << 20);
            let held = allocator.alloc(large);
            assert_eq!((allocator.allocated(), allocator.kept().bytes), (120 << 20, 40 << 20));
            allocator.dealloc(held, large);
        }
        allocator.release();
    }

    #[test]
    fn kept_buffers_make_way_near_the_limit() {
        let allocator = ReusingAllocator::new();
        allocator.keep_within(16 << 20);
        let [small, large] = [4 << 20, 10 << 20].map(|size| Layout::from_size_align(size, 8).unwrap());
        // SAFETY: each pointer is freed once, with its layout.
        unsafe {
            [(); 3].map(|()| allocator.alloc(small)).into_iter().for_each(|freed| allocator.dealloc(freed, small));
            assert_eq!(allocator.kept().bytes, 12 << 20);
            let held = allocator.alloc(large);
            assert_eq!((allocator.allocated(), allocator.kept().bytes), (10 << 20, 4 << 20));
            allocator.dealloc(held, large);
        }
        allocator.release();
    }
}
