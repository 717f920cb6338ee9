//! Tests compressed blocks that are built field by field, and fetches with hostile operands.

use std::array::from_fn;

use super::{
    AddressMode, Detail, Encoding, Filter, Format, Geometry, Request, Sampler, Sampling, Texels, View,
};

/// Returns a texel of the block that has these fields, as values and widths, from its lowest bit up.
fn texel(encoding: Encoding, channels: u8, fields: &[(u128, u32)], position: usize) -> [f32; 4] {
    let block = fields.iter().rev().fold(0, |block, &(value, bits)| block << bits | value);
    Format::new(encoding, channels).decode(&block.to_le_bytes(), position).map(f32::from_bits)
}

#[test]
fn compressed_blocks_give_their_endpoints() {
    // The endpoints are red and blue, and texel 6 chooses blue.
    let colours = [(0xf800, 16), (0x001f, 16), (1 << 12, 32)];
    let explicit_alpha = [&[(5 << 24, 64)], &colours[..]].concat();
    assert_eq!(texel(Encoding::Bc2, 4, &explicit_alpha, 6), [0.0, 0.0, 1.0, 1.0 / 3.0]);
    let ramp = |first, second| [(first, 8), (second, 8), (1 << 18, 48)];
    let ramped_alpha = [ramp(255, 51), colours].concat();
    assert_eq!(texel(Encoding::Bc3, 4, &ramped_alpha, 5), [1.0, 0.0, 0.0, 1.0]);
    assert_eq!(texel(Encoding::Bc3, 4, &ramped_alpha, 6), [0.0, 0.0, 1.0, 0.2]);
    assert_eq!(texel(Encoding::Bc4 { signed: false }, 1, &ramp(255, 51), 6)[0], 0.2);
    let two = [ramp(0, 0x81), ramp(0, 0x7f)].concat();
    assert_eq!(texel(Encoding::Bc5 { signed: true }, 2, &two, 6)[..2], [-1.0, 1.0]);

    // In both modes, texel 0 has an index of three bits and the others of four. Texel 6 has the last.
    let indices = [(0, 23), (15, 4)];
    let one_region = [&[(3, 5), (0, 30), (0, 10), (1023, 10), (0, 10)], &indices[..]].concat();
    assert_eq!(texel(Encoding::Bc6h { signed: false }, 3, &one_region, 6)[..3], [0.0, 65504.0, 0.0]);
    let ends = [0, 127, 0, 25, 0, 25, 0, 127].map(|end| (end, 7));
    let mode_6 = [&[(1 << 6, 7)], &ends[..], &[(0, 1), (1, 1)], &indices].concat();
    assert_eq!(texel(Encoding::Bc7, 4, &mode_6, 5), [0.0; 4]);
    assert_eq!(texel(Encoding::Bc7, 4, &mode_6, 6), [1.0, 0.2, 0.2, 1.0]);
}

#[test]
fn no_operands_and_no_data_lead_outside_an_array() {
    let mut generator = fastrand::Rng::with_seed(1);
    let mut random = || generator.u32(..);
    let edges = [0.0, 1.0, -1.0, 0.3, 1e-40, 1e9, f32::MAX, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    let formats =
        [(Encoding::F32, 1), (Encoding::S16, 2), (Encoding::Bc6h { signed: true }, 3), (Encoding::Bc7, 4)];
    for round in 0..2000 {
        let (encoding, channels) = formats[round % 4];
        let cube = round % 3 == 0;
        let dimensions = if cube { 2 } else { 1 + random() as usize % 3 };
        let geometry = Geometry { dimensions, layered: dimensions < 3, cube };
        let side = 1 + random() % 9;
        let extent = [side, if dimensions > 1 { side } else { 1 }, 12];
        let (view, bytes) = View::array(Format::new(encoding, channels), geometry, extent, Some(9));
        let mut data: Vec<u8> = (0..bytes).map(|_| random() as u8).collect();
        // SAFETY: `data` outlives `texels`.
        let texels = unsafe { Texels::new(data.as_mut_ptr(), bytes) };
        let floats: [f32; 14] = from_fn(|_| edges[random() as usize % edges.len()]);
        let sampler = Sampler {
            address_modes: from_fn(|_| AddressMode::from_repr((random() % 5) as u8).unwrap()),
            filter: Filter::from_repr(random() as u8 & 1).unwrap(),
            normalized_coords: random() & 1 == 0,
            seamless_cubemap: random() & 1 == 0,
            level_filter: Filter::Linear,
            level_bias: floats[0],
            level_clamp: [floats[1], floats[2]],
            border: [0; 4],
        };
        let sampling = Sampling::new(&view, sampler, &texels, geometry, !cube && round % 5 == 0).unwrap();
        let gradients = Detail::Gradients(from_fn(|which| from_fn(|axis| floats[3 + 3 * which + axis])));
        for detail in [Detail::Base, Detail::Level(floats[9]), gradients] {
            let coordinates = from_fn(|axis| floats[10 + axis].to_bits());
            let offset = from_fn(|_| if cube { 0 } else { random() as i32 >> (random() % 32) });
            let request =
                Request { layer: random() >> (random() % 32), coordinates, offset, detail, reference: None };
            sampling.sample(&request);
            sampling.gather(&request, 0);
            assert_eq!(texels.missed(), None, "round {round}");
        }
    }
}

#[test]
fn a_warp_fetches_what_its_lanes_would_one_by_one() {
    let mut rng = fastrand::Rng::with_seed(2);
    let edges = [0.0, -0.0, 0.5, 1.0, -1e-30, 1e9, -1.7e7, f32::INFINITY, f32::NAN];
    let formats = [
        (Encoding::F32, 1),
        (Encoding::F32, 4),
        (Encoding::S32, 2),
        (Encoding::U8, 1),
        (Encoding::Unorm8, 4),
    ];
    let mut served = 0;
    for round in 0..5000 {
        let ((encoding, channels), dimensions, whole) = (formats[round % 5], rng.usize(1..3), round % 7 == 0);
        let geometry = Geometry { dimensions, layered: true, cube: false };
        let extent = [rng.u32(1..20), if dimensions > 1 { rng.u32(1..20) } else { 1 }, rng.u32(1..3)];
        let (view, bytes) = View::array(Format::new(encoding, channels), geometry, extent, None);
        let float = |rng: &mut fastrand::Rng, size: f32| match rng.u8(..8) {
            0 => edges[rng.usize(..edges.len())],
            1 => (rng.f32() * size * 2.0).round() / 2.0,
            _ => (rng.f32() * 1.4 - 0.2) * size,
        };
        let mut data: Vec<u8> = (0..bytes / 4).flat_map(|_| float(&mut rng, 9.0).to_le_bytes()).collect();
        // SAFETY: `data` outlives `texels`.
        let texels = unsafe { Texels::new(data.as_mut_ptr(), bytes) };
        let sampler = Sampler {
            address_modes: from_fn(|_| AddressMode::from_repr(rng.u8(..5)).unwrap()),
            filter: Filter::from_repr(rng.u8(..2)).unwrap(),
            normalized_coords: !whole && rng.bool(),
            ..Sampler::default()
        };
        let [x, y]: [[u32; 32]; 2] = from_fn(|axis| {
            let size = if sampler.normalized_coords { 1.0 } else { extent[axis] as f32 };
            from_fn(|_| float(&mut rng, size)).map(|at| if whole { at as i32 as u32 } else { at.to_bits() })
        });
        let (layers, mut results) = (from_fn(|_| rng.u32(..4)), [[0; 32]; 4]);
        let sampling = Sampling::new(&view, sampler, &texels, geometry, whole).unwrap();
        for lane in ir::bits(sampling.sample_warp(&layers, [&x, &y], &mut results)) {
            let (layer, coordinates) = (layers[lane], [x[lane], y[lane], 0]);
            let request =
                Request { layer, coordinates, offset: [0; 3], detail: Detail::Base, reference: None };
            assert_eq!(
                results.map(|channel| channel[lane]),
                sampling.sample(&request),
                "round {round}, lane {lane}"
            );
            served += 1;
        }
    }
    assert!(served > 5000 * 16, "only {served} lanes were served");
}
