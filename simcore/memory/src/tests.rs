//! Tests the allocation, registration and description of regions.

use super::*;

const OWNER: Owner = Owner { device: 0, context: 1 };

fn allocate(memory: &Memory, size: u64, kind: Kind) -> Arc<Region> {
    memory.allocate(size, 1, kind, OWNER).unwrap()
}

#[test]
fn every_kind_is_filled_aligned_and_found_up_to_its_reach() {
    let memory = Memory::new(1 << 30);
    for kind in [Kind::Device, Kind::Constant, Kind::Managed, Kind::Pinned] {
        for (size, padded_size) in [(1, 512), (4004, 4096), (5_000_000, 5_000_192)] {
            let region = memory.allocate(size, 8192, kind, OWNER).unwrap();
            let start = region.start();
            assert_eq!((region.size(), region.padded_size()), (size, padded_size));
            assert_eq!((start % 8192, region.host() as u64 % 64), (0, 0));
            assert_eq!(region.host() as u64 == start, kind.is_host_visible());
            assert_eq!(start > CONSTANT_RANGE.start && start < CONSTANT_RANGE.end, kind == Kind::Constant);
            assert_eq!(memory.find(start + padded_size - 1).unwrap().id(), region.id());
            assert!(memory.find(start + padded_size).is_none() && memory.find(start - 1).is_none());
            let mut bytes = vec![1; size as usize];
            memory.read(start, &mut bytes).unwrap();
            assert!(bytes.iter().all(|&byte| (byte == 0) != (kind == Kind::Device)));
        }
    }
}

#[test]
fn reads_and_writes_are_exact_to_the_byte() {
    let memory = Memory::new(1 << 20);
    let start = allocate(&memory, 10, Kind::Device).start();
    memory.write(start, &[0; 10]).unwrap();
    memory.write(start + 7, b"abc").unwrap();
    assert_eq!(memory.write(start + 8, b"abc"), Err(MemoryError::BadRange));
    let mut bytes = [9; 4];
    memory.read(start + 6, &mut bytes).unwrap();
    assert_eq!(&bytes, b"\0abc");
}

#[test]
fn capacity_is_counted_by_device() {
    let memory = Memory::new(2048);
    let first = allocate(&memory, 1025, Kind::Device);
    assert_eq!((memory.available(0), memory.available(1)), (512, 2048));
    for size in [513, u64::MAX, u64::MAX - 4096] {
        assert_eq!(memory.allocate(size, 1, Kind::Device, OWNER).unwrap_err(), MemoryError::OutOfMemory);
    }
    assert!(memory.allocate(u64::MAX - 8192, 1, Kind::Managed, OWNER).is_err());
    assert!(memory.allocate(2048, 1, Kind::Device, Owner { device: 1, context: 2 }).is_ok());
    memory.free(first.start());
    assert_eq!(memory.available(0), 2048);
}

#[test]
fn a_freed_address_stays_invalid() {
    let memory = Memory::new(1 << 20);
    for kind in [Kind::Device, Kind::Managed] {
        let start = allocate(&memory, 100, kind).start();
        assert!(memory.free(start + 1).is_none());
        assert!(memory.free(start).is_some() && memory.free(start).is_none());
        if kind == Kind::Device {
            allocate(&memory, 100, kind);
        }
        assert!(memory.find(start).is_none());
    }
}

#[test]
fn a_full_zone_wraps_around_live_regions() {
    let memory = Memory::new(u64::MAX);
    let kept = allocate(&memory, 1 << 30, Kind::Constant);
    for _ in 0..10 {
        let region = allocate(&memory, 1 << 30, Kind::Constant);
        assert!(region.start() > kept.end() && region.end() < CONSTANT_RANGE.end);
        memory.free(region.start());
    }
    assert!(memory.allocate(3 << 30, 1, Kind::Constant, OWNER).is_err());
}

#[test]
fn registering_refuses_overlaps_and_unusable_memory() {
    let memory = Memory::new(0);
    let mut buffer = [0u8; 100];
    let host = buffer.as_mut_ptr();
    // SAFETY: `buffer` outlives every use of `memory`, and the other ranges are refused.
    unsafe {
        assert_eq!(memory.register(host.add(10), 50, OWNER, Access::ReadWrite).unwrap().padded_size(), 50);
        assert_eq!(
            memory.register(host, 11, OWNER, Access::ReadWrite).unwrap_err(),
            MemoryError::Overlaps(Kind::Registered)
        );
        assert!(memory.register(host.add(60), 40, OWNER, Access::ReadWrite).is_ok());
        assert_eq!(
            memory.register(WINDOWS.end as _, 8, OWNER, Access::ReadWrite).unwrap_err(),
            MemoryError::BadRange
        );
    }
}

#[test]
fn addresses_are_described() {
    let memory = Memory::new(1 << 20);
    let start = allocate(&memory, 4004, Kind::Device).start();
    let freed = allocate(&memory, 16, Kind::Device).start();
    memory.free(freed);
    for (address, expected) in [
        (0, "is a null pointer"),
        (8, "is 8 bytes past a null pointer"),
        (start + 4000, "is at offset 4,000 of a 4,004-byte allocation"),
        (start + 4516, "is 512 bytes past the end of a 4,004-byte allocation"),
        (start - 1, "is 1 byte before the start of a 4,004-byte allocation"),
        (freed + 4, "is inside a freed 16-byte allocation, at offset 4"),
        (&raw const start as u64, "is not device memory: a host pointer?"),
    ] {
        assert_eq!(memory.describe(address), expected);
    }
}
