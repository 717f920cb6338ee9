//! The start-up handshake by which NVIDIA's runtime validates a driver.
//!
//! It is undocumented. The constants and the layout of the message are facts taken from the public source of
//! ZLUDA (MIT or Apache-2.0). See the README on what NVIDIA's licence says about it.

use hmac::{Hmac, Mac};
use md2::Md2;
use options::identity::CUDA_VERSION;

use super::nvidia::RUNTIME;
use super::table::table;
use crate::boundary;
use crate::driver::driver;
use crate::error::Result;
use crate::ffi::{Address, Out};

const KEY: u128 = 0x146addae_53a9a752_aa084136_0bf55a9f;
/// The answers to the first two of the runtime's three calls.
const FIXED_ANSWERS: [u128; 2] = [0x8ED383AA1F4CD1E8_3341181C03CB675C, 0x8ED383AA1F4CD1E8_1841181C03CB675C];

table!(HANDSHAKE, 1 = handshake, 2);

pub(super) fn address() -> *const Address {
    HANDSHAKE.as_ptr()
}

extern "C" fn handshake(version: u32, seconds: u64, answer: Out<[u8; 16]>) -> u32 {
    boundary::call("the runtime's handshake", false, || match FIXED_ANSWERS.get(version as usize % 10) {
        Some(fixed) => answer.set(fixed.to_le_bytes()),
        None => answer.set(sign(&message(version, seconds)?)),
    })
}

fn message(version: u32, seconds: u64) -> Result<Vec<u8>> {
    let driver = driver()?;
    // SAFETY: `pthread_self` has no preconditions.
    let thread = unsafe { libc::pthread_self() };
    let mut message = Vec::new();
    message.extend(
        [CUDA_VERSION as u32, version, std::process::id(), thread as u32]
            .map(u32::to_le_bytes)
            .as_flattened(),
    );
    let addresses = [RUNTIME.as_ptr() as u64, HANDSHAKE.as_ptr() as u64, HANDSHAKE[1].0 as u64];
    message.extend(addresses.map(u64::to_le_bytes).as_flattened());
    message.extend(seconds.to_le_bytes());
    for device in &driver.devices {
        message.extend(device.uuid());
        let pci = driver.pci_address(device);
        message.extend([pci.domain, pci.bus, pci.device].map(i32::to_le_bytes).as_flattened());
    }
    Ok(message)
}

fn sign(message: &[u8]) -> [u8; 16] {
    let mac = Hmac::<Md2>::new_from_slice(&KEY.to_be_bytes()).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().into()
}

#[cfg(test)]
mod tests {
    use hex_literal::hex;

    use super::*;

    /// Both pairs were accepted by a real runtime: 12.9 with one device, and 13.0 with two.
    #[test]
    fn signatures_match_those_that_runtimes_accepted() {
        let one_device = hex!(
            "c83200003c2f00006c740000008095a1605bb9a1727f0000605fb9a1727f00000636b7a1727f0000fe4a2e6b00000000"
            "000102030405060708090a0b0c0d0e0f030000000100000002000000"
        );
        assert_eq!(sign(&one_device), hex!("927b90f5ec619f1c07718e03add3c483"));
        let two_devices = hex!(
            "c8320000ca3200009974000000808c1c606b941c817f0000606f941c817f00000646921c817f0000fe4a2e6b00000000"
            "000102030405060708090a0b0c0d0e0f030000000100000002000000"
            "101112131415161718191a1b1c1d1e1f030000000200000002000000"
        );
        assert_eq!(sign(&two_devices), hex!("a93a22a02564aaa6982f54c65499a99a"));
    }
}
