//! Implements device `printf`. It reads the format and arguments from a thread's memory, and has C format each conversion.

use std::collections::VecDeque;
use std::ffi::{CString, c_char, c_int};

use ir::{Space, Use, WARP};

use super::access::load_whole;
use super::address::Place;
use super::context::{Context, Flow};
use crate::Event;

/// Longer strings, widths and precisions are cut to this.
const MAX_FIELD: usize = 1 << 20;

/// Holds the text that a launch has written.
#[derive(Default)]
pub struct Output {
    /// Each call's text is kept with the least room that it would take in a GPU's buffer.
    records: VecDeque<(Vec<u8>, usize)>,
    room: usize,
    pub assertions: Vec<u8>,
}

impl Output {
    /// As on a GPU, the oldest output is lost when the buffer is full.
    pub fn print(&mut self, text: Vec<u8>, arguments: usize, capacity: usize) {
        let room = 8 + 4 * arguments;
        self.room += room;
        while self.room > capacity
            && let Some((_, freed)) = self.records.pop_front()
        {
            self.room -= freed;
        }
        self.records.push_back((text, room));
    }

    pub fn printed(self) -> Vec<u8> {
        self.records.into_iter().flat_map(|(text, _)| text).collect()
    }
}

/// Makes checked reads through one thread's generic addresses.
pub struct GuestReader<'a, 'b> {
    pub context: &'a mut Context<'b>,
    pub thread: u32,
}

impl GuestReader<'_, '_> {
    fn read(&mut self, address: u64, size: usize) -> Flow<u64> {
        let thread = self.thread as usize;
        let value = match self.context.place(Space::Generic, 0, self.thread, address, size, Use::Read)? {
            // SAFETY: `place` checked the memory and its alignment.
            Place::Host(host) => unsafe { load_whole(host, size) },
            Place::Local(offset) => self.context.locals[thread / WARP].read(thread % WARP, offset, size),
        };
        Ok(value as u64)
    }

    /// Reads the next argument of a list in which each is aligned to its size.
    fn argument(&mut self, list: &mut Arguments, size: usize) -> Flow<u64> {
        let address = list.next.wrapping_add(size as u64 - 1) & !(size as u64 - 1);
        *list = Arguments { next: address.wrapping_add(size as u64), count: list.count + 1 };
        self.context.log(self.thread, Event::Print { address, bytes: size as u64 });
        self.read(address, size)
    }

    /// Reads a C string, without its terminator.
    pub fn string(&mut self, address: u64) -> Flow<Vec<u8>> {
        self.string_up_to(address, MAX_FIELD)
    }

    fn string_up_to(&mut self, address: u64, limit: usize) -> Flow<Vec<u8>> {
        if address == 0 {
            return Ok(b"(null)".into());
        }
        let mut text = Vec::new();
        while text.len() < limit {
            match self.read(address.wrapping_add(text.len() as u64), 1)? {
                0 => break,
                byte => text.push(byte as u8),
            }
        }
        Ok(text)
    }
}

struct Arguments {
    next: u64,
    count: usize,
}

/// Returns the text, and how many arguments it used, which is what device `printf` returns.
pub fn format(guest: &mut GuestReader<'_, '_>, format: u64, arguments: u64) -> Flow<(Vec<u8>, usize)> {
    let format = guest.string(format)?;
    let mut list = Arguments { next: arguments, count: 0 };
    let (mut text, mut rest) = (Vec::new(), &format[..]);
    while let Some(percent) = rest.iter().position(|&byte| byte == b'%') {
        text.extend(&rest[..percent]);
        let whole = &rest[percent..];
        rest = &whole[1..];
        match conversion(guest, &mut rest, &mut list)? {
            Some(converted) => text.extend(converted),
            None => text.extend(&whole[..whole.len() - rest.len()]),
        }
    }
    text.extend(rest);
    Ok((text, list.count))
}

fn take_while<'a>(rest: &mut &'a [u8], allowed: &[u8]) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|byte| allowed.contains(byte)).count());
    taken
}

/// Formats the conversion that follows a `%`, unless it is none that device code has.
fn conversion(
    guest: &mut GuestReader<'_, '_>,
    rest: &mut &[u8],
    list: &mut Arguments,
) -> Flow<Option<Vec<u8>>> {
    let flags = take_while(rest, b"-+ #0");
    let mut number = |rest: &mut &[u8]| -> Flow<c_int> {
        let limit = MAX_FIELD as c_int;
        if let Some(after) = rest.strip_prefix(b"*") {
            *rest = after;
            return Ok((guest.argument(list, 4)? as c_int).clamp(-limit, limit));
        }
        let digits = take_while(rest, b"0123456789");
        Ok(digits.iter().fold(0, |value, digit| (10 * value + c_int::from(digit - b'0')).min(limit)))
    };
    let width = number(rest)?;
    let precision = if take_while(rest, b".").is_empty() { -1 } else { number(rest)? };
    let length = take_while(rest, b"hlLjzt");
    let Some(&letter) = rest.split_off_first() else { return Ok(None) };

    // The specification is rebuilt from checked parts, so that it matches the one argument passed.
    macro_rules! c_format {
        ($length:expr, $value:expr) => {{
            let specification = [b"%", flags, b"*.*", $length, &[letter, 0]].concat();
            let value = $value;
            let print = |buffer: *mut c_char, size: usize| {
                // SAFETY: the buffer has `size` bytes, and the specification ends in NUL and fits the arguments.
                unsafe { libc::snprintf(buffer, size, specification.as_ptr().cast(), width, precision, value) }
            };
            let mut text = vec![0u8; print(std::ptr::null_mut(), 0).max(0) as usize + 1];
            print(text.as_mut_ptr().cast(), text.len());
            text.pop();
            text
        }};
    }
    Ok(Some(match letter {
        b'%' => b"%".into(),
        b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => match length {
            b"" | b"h" | b"hh" => c_format!(length, guest.argument(list, 4)? as c_int),
            _ => c_format!(b"ll", guest.argument(list, 8)?),
        },
        b'c' => c_format!(b"", guest.argument(list, 4)? as c_int),
        b'p' => c_format!(b"", guest.argument(list, 8)? as usize),
        b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
            c_format!(b"", f64::from_bits(guest.argument(list, 8)?))
        }
        b's' => {
            let address = guest.argument(list, 8)?;
            let string = guest.string_up_to(address, usize::try_from(precision).unwrap_or(MAX_FIELD))?;
            if address != 0 {
                guest.context.log(guest.thread, Event::Print { address, bytes: string.len() as u64 });
            }
            let string = CString::new(string).unwrap_or_default();
            c_format!(b"", string.as_ptr())
        }
        _ => return Ok(None),
    }))
}
