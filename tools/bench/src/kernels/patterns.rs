//! The launches, inputs and host checks of patterns.cu, but for its kernels with atomics.

use std::f32::consts::PI;
use std::iter::successors;

use cuda_sim_tests::driver::Geometry;

use super::Row;
use crate::workload::*;

pub const ROWS: &[Row] = &[
    ("collatz", || (threads(1 << 18), collatz(1 << 18))),
    ("ray_march", || (square(1024, [16, 16]), ray_march(1024))),
    ("bitonic_sort", || (threads(1 << 18), bitonic_sort(1 << 18))),
    ("blelloch_scan", || (threads(1 << 20), blelloch_scan(1 << 21))),
    ("fft", || (threads(1 << 20), fft(1 << 21))),
    ("edit_distance", || (Geometry::linear(2048, 64), edit_distance(2048))),
    ("transpose", || (Geometry { block: [32, 8, 1], ..square(4096, [32, 32]) }, transpose(4096))),
    ("convolution", || (square(2048, [16, 16]), convolution(2048))),
    ("median", || (square(1024, [16, 16]), median(1024))),
    ("binary_search", || (threads(1 << 21), binary_search(1 << 21))),
    ("hash64", || (threads(1 << 21), hash64(1 << 21))),
    ("rgb_to_grey", || (threads(1 << 24), rgb_to_grey(1 << 24))),
    ("string_match", || (threads(1 << 23), string_match(1 << 23))),
    ("softmax", || (threads(32 << 14), softmax(1 << 14))),
    ("layer_norm", || (Geometry::linear(1 << 16, 32), layer_norm(1 << 16))),
    ("small_matmul", || {
        (Geometry { block: [4, 4, 1], ..Geometry::linear(1 << 18, 16) }, small_matmul(1 << 18))
    }),
    ("rc4", || (threads(1 << 16), rc4(1 << 16))),
    ("integrate", || (threads(1 << 19), integrate(1 << 19))),
    ("rotate_image", || (square(1024, [16, 16]), rotate_image(1024))),
    ("gcd", || (threads(1 << 20), gcd(1 << 20))),
    ("black_scholes", || (threads(1 << 23), black_scholes(1 << 23))),
    ("add_relu", || (threads(1 << 16), add_relu(1 << 24))),
    ("bfs_step", || (threads(1 << 19), bfs_step(1 << 19))),
];

/// The pixel that lies `dx` and `dy` from pixel `i` of a square image, with clamped edges.
fn neighbour<T: Copy>(image: &[T], side: usize, i: usize, dx: isize, dy: isize) -> T {
    let moved = |at: usize, by| at.saturating_add_signed(by).min(side - 1);
    image[moved(i / side, dy) * side + moved(i % side, dx)]
}

/// Letters of an alphabet of four.
fn letters(n: usize, seed: u32) -> Vec<u8> {
    bytes(n, seed).iter().map(|byte| b"ACGT"[usize::from(byte % 4)]).collect()
}

fn collatz(n: usize) -> Problem {
    let next = |&x: &u64| (x != 1).then_some(if x % 2 == 0 { x / 2 } else { 3 * x + 1 });
    let lengths = (1..=n as u64).map(|start| successors(Some(start), next).count() as u32 - 1);
    (vec![int(n), zeros(4 * n)], exactly(lengths))
}

fn ray_march(side: usize) -> Problem {
    let depth = |i: usize| {
        let (dx, dy) = ((i % side) as f32 / side as f32 - 0.5, (i / side) as f32 / side as f32 - 0.8);
        let dz = 1.0 / (dx * dx + dy * dy + 1.0).sqrt();
        let advance = |&t: &f32| {
            let [x, y, z] = [dx * dz, dy * dz, dz].map(|direction| t * direction);
            let (u, v, w) = (x - x.floor() - 0.5, y + 0.7, z - z.floor() - 0.5);
            let distance = ((u * u + v * v + w * w).sqrt() - 0.3).min(y + 1.0);
            (t <= 20.0 && distance >= 0.001).then_some(t + distance)
        };
        successors(Some(0.0), advance).take(65).last().unwrap_or_default()
    };
    // A ray that grazes a sphere hits or misses it by a rounding error.
    let pixels = side * side;
    (vec![int(side), zeros(4 * pixels)], close_to((0..pixels).map(depth).collect(), 1e-3, pixels / 1000))
}

fn bitonic_sort(n: usize) -> Problem {
    let keys = words(n, 1);
    let mut sorted = keys.clone();
    sorted.chunks_mut(256).for_each(<[u32]>::sort_unstable);
    (vec![buffer(&keys), zeros(4 * n)], exactly(sorted))
}

fn blelloch_scan(n: usize) -> Problem {
    let input = below(1000, n, 1);
    let sums = input
        .chunks(512)
        .flat_map(|block| block.iter().scan(0, |sum, value| Some(std::mem::replace(sum, *sum + value))));
    (vec![buffer(&input), zeros(4 * n)], exactly(sums))
}

fn fft(n: usize) -> Problem {
    /// Cooley and Tukey's recursion, on every `stride`th point.
    fn transform(twiddles: &[[f32; 2]], input: &[[f32; 2]], stride: usize, output: &mut [[f32; 2]]) {
        if let [only] = output {
            *only = input[0];
            return;
        }
        let (even, odd) = output.split_at_mut(output.len() / 2);
        transform(twiddles, input, 2 * stride, even);
        transform(twiddles, &input[stride..], 2 * stride, odd);
        for ((a, b), w) in even.iter_mut().zip(odd).zip(twiddles.iter().step_by(stride)) {
            let (re, im) = (b[0] * w[0] - b[1] * w[1], b[0] * w[1] + b[1] * w[0]);
            (*a, *b) = ([a[0] + re, a[1] + im], [a[0] - re, a[1] - im]);
        }
    }
    let twiddles: Vec<_> =
        (0..256).map(|k| -PI * k as f32 / 256.0).map(|angle| [angle.cos(), angle.sin()]).collect();
    let (input, mut output) = (uniform(2 * n, 1), vec![[0.0; 2]; n]);
    for (input, output) in input.as_chunks().0.chunks(512).zip(output.chunks_mut(512)) {
        transform(&twiddles, input, 1, output);
    }
    (vec![buffer(&twiddles), buffer(&input), zeros(8 * n)], floats(output.into_iter().flatten()))
}

fn edit_distance(pairs: usize) -> Problem {
    let (a, b) = (letters(64 * pairs, 1), letters(64 * pairs, 2));
    let distance = |(a, b): (&[u8], &[u8])| {
        let mut row: Vec<u32> = (0..=64).collect();
        for letter in a {
            let mut diagonal = row[0];
            row[0] += 1;
            for j in 0..64 {
                let best = (row[j].min(row[j + 1]) + 1).min(diagonal + u32::from(*letter != b[j]));
                diagonal = std::mem::replace(&mut row[j + 1], best);
            }
        }
        row[64]
    };
    (vec![buffer(&a), buffer(&b), zeros(4 * pairs)], exactly(a.chunks(64).zip(b.chunks(64)).map(distance)))
}

fn transpose(side: usize) -> Problem {
    let check = exactly((0..side).flat_map(|y| (0..side).map(move |x| hash(x * side + y, 1))));
    (vec![int(side), buffer(&words(side * side, 1)), zeros(4 * side * side)], check)
}

fn convolution(side: usize) -> Problem {
    let (weights, image) = (uniform(25, 1), uniform(side * side, 2));
    let filtered = |i| {
        (0..).zip(&weights).map(|(k, weight)| weight * neighbour(&image, side, i, k % 5 - 2, k / 5 - 2)).sum()
    };
    let check = floats((0..side * side).map(filtered));
    (vec![int(side), buffer(&weights), buffer(&image), zeros(4 * side * side)], check)
}

fn median(side: usize) -> Problem {
    let image = bytes(side * side, 1);
    let middle = |i| {
        let mut window =
            [0, 1, 2, 3, 4, 5, 6, 7, 8].map(|k| neighbour(&image, side, i, k % 3 - 1, k / 3 - 1));
        window.sort_unstable();
        window[4]
    };
    (vec![int(side), buffer(&image), zeros(side * side)], exactly((0..side * side).map(middle)))
}

fn binary_search(n: usize) -> Problem {
    let (mut keys, queries) = (words(100_000, 1), words(n, 2));
    keys.sort_unstable();
    let check = exactly(queries.iter().map(|query| keys.partition_point(|key| key < query) as u32));
    (vec![int(keys.len()), buffer(&keys), buffer(&queries), zeros(4 * n)], check)
}

fn hash64(n: usize) -> Problem {
    const WORDS: usize = 8;
    let records: Vec<u64> = (0..n * WORDS).map(|i| u64::from(hash(i, 1)) << 32 | i as u64).collect();
    let (times, mixed) = (|x: u64| x.wrapping_mul(0xc6a4_a793_5bd1_e995), |x: u64| x ^ x >> 47);
    let murmur = |record: &[u64]| {
        let h = record.iter().fold(times(8 * WORDS as u64), |h, &word| times(h ^ times(mixed(times(word)))));
        mixed(times(mixed(h)))
    };
    (vec![int(WORDS), buffer(&records), zeros(8 * n)], exactly(records.chunks(WORDS).map(murmur)))
}

fn rgb_to_grey(n: usize) -> Problem {
    let rgb = bytes(3 * n, 1);
    let pixels = rgb.as_chunks().0.iter().map(|pixel| pixel.map(u32::from));
    let check = exactly(pixels.map(|[r, g, b]| ((77 * r + 150 * g + 29 * b + 128) >> 8) as u8));
    (vec![int(n), buffer(&rgb), zeros(n)], check)
}

fn string_match(n: usize) -> Problem {
    let (pattern, text) = (b"GATTACA", letters(n, 1));
    let check = exactly((0..n).map(|i| u8::from(text[i..].starts_with(pattern))));
    (vec![int(n), int(pattern.len()), buffer(pattern), buffer(&text), zeros(n)], check)
}

fn softmax(rows: usize) -> Problem {
    const COLUMNS: usize = 500;
    let input = uniform(rows * COLUMNS, 1);
    let output = input.chunks(COLUMNS).flat_map(|row| {
        let sum: f32 = row.iter().map(|x| x.exp()).sum();
        row.iter().map(move |x| x.exp() / sum)
    });
    (vec![int(COLUMNS), buffer(&input), zeros(4 * input.len())], floats(output))
}

fn layer_norm(rows: usize) -> Problem {
    const COLUMNS: usize = 192;
    let input = uniform(rows * COLUMNS, 1);
    let output = input.chunks(COLUMNS).flat_map(|row| {
        let mean = row.iter().sum::<f32>() / COLUMNS as f32;
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / COLUMNS as f32;
        row.iter().map(move |x| (x - mean) / (variance + 1e-5).sqrt())
    });
    (vec![int(COLUMNS), buffer(&input), zeros(4 * input.len())], floats(output))
}

fn small_matmul(pairs: usize) -> Problem {
    let (a, b) = (uniform(16 * pairs, 1), uniform(16 * pairs, 2));
    let product = |i: usize| (0..4).map(|k| a[i / 4 * 4 + k] * b[i / 16 * 16 + 4 * k + i % 4]).sum();
    (vec![buffer(&a), buffer(&b), zeros(64 * pairs)], floats((0..16 * pairs).map(product)))
}

fn rc4(n: usize) -> Problem {
    let keys = words(n, 1);
    let first_word = |key: &u32| {
        let (mut state, mut j): ([usize; 256], _) = (std::array::from_fn(|i| i), 0);
        for i in 0..256 {
            j = (j + state[i] + usize::from(key.to_le_bytes()[i % 4])) % 256;
            state.swap(i, j);
        }
        j = 0;
        u32::from_be_bytes([1, 2, 3, 4].map(|i| {
            j = (j + state[i]) % 256;
            state.swap(i, j);
            state[(state[i] + state[j]) % 256] as u8
        }))
    };
    (vec![buffer(&keys), zeros(4 * n)], exactly(keys.iter().map(first_word)))
}

fn integrate(n: usize) -> Problem {
    let parameters: Vec<_> = uniform(n, 1).iter().map(|p| p + 1.0).collect();
    (
        vec![int(32), buffer(&parameters), zeros(4 * n)],
        floats(parameters.iter().map(|p| p.ln_1p() / (2.0 * p))),
    )
}

fn rotate_image(side: usize) -> Problem {
    let (texels, (sine, cosine), centre) = (uniform(side * side, 1), 0.5f32.sin_cos(), 0.5 * side as f32);
    let sample = |i: usize| {
        let (u, v) = ((i % side) as f32 - centre, (i / side) as f32 - centre);
        let [x, y] = [u * cosine - v * sine, u * sine + v * cosine].map(|at| at + centre - 0.5);
        let texel = |dx, dy| neighbour(&texels, side, 0, x.floor() as isize + dx, y.floor() as isize + dy);
        let blend = |a: f32, b: f32, at: f32| a + (b - a) * (at - at.floor());
        blend(blend(texel(0, 0), texel(1, 0), x), blend(texel(0, 1), texel(1, 1), x), y)
    };
    // A GPU's weights have eight fractional bits.
    let check = close_to((0..side * side).map(sample).collect(), 1e-2, 0);
    (
        vec![int(side), float(cosine), float(sine), Argument::Image { side, texels }, zeros(4 * side * side)],
        check,
    )
}

fn gcd(n: usize) -> Problem {
    fn euclid(a: u32, b: u32) -> u32 {
        if b == 0 { a } else { euclid(b, a % b) }
    }
    let fractions: Vec<_> = (0..n).map(|i| [hash(i, 1), hash(i, 2).max(1)]).collect();
    let reduced = fractions.iter().map(|&[a, b]| (a, b, euclid(a, b))).map(|(a, b, by)| [a / by, b / by]);
    (vec![buffer(&fractions), zeros(8 * n)], exactly(reduced))
}

fn black_scholes(n: usize) -> Problem {
    let (rate, volatility) = (0.02, 0.3);
    let [spot, strike, years] = [(1, 5.0, 25.0), (2, 1.0, 99.0), (3, 0.25, 9.75)]
        .map(|(seed, least, range)| uniform(n, seed).iter().map(|x| least + range * x).collect::<Vec<_>>());
    let normal_cdf = |d: f32| {
        let k = 1.0 / (1.0 + 0.231_641_9 * d.abs());
        let terms = [1.330_274_4, -1.821_256, 1.781_477_9, -0.356_563_78, 0.319_381_53];
        let tail = (-0.5 * d * d).exp() / (2.0 * PI).sqrt() * terms.iter().fold(0.0, |sum, c| (sum + c) * k);
        if d > 0.0 { 1.0 - tail } else { tail }
    };
    let check = floats((0..n).map(|i| {
        let (s, k, t) = (spot[i], strike[i], years[i]);
        let spread = volatility * t.sqrt();
        let d = ((s / k).ln() + (rate + 0.5 * volatility * volatility) * t) / spread;
        s * normal_cdf(d) - k * (-rate * t).exp() * normal_cdf(d - spread)
    }));
    (
        vec![float(rate), float(volatility), buffer(&spot), buffer(&strike), buffer(&years), zeros(4 * n)],
        check,
    )
}

fn add_relu(n: usize) -> Problem {
    let (a, b): (_, Vec<_>) = (uniform(n, 1), uniform(n, 2).iter().map(|x| -x).collect());
    let check = exactly(a.iter().zip(&b).map(|(a, b)| (a + b).max(0.0)));
    (vec![int(n / 4), buffer(&a), buffer(&b), zeros(4 * n)], check)
}

/// A quarter of the vertices are the frontier, at level 1, and half are unvisited.
fn bfs_step(n: usize) -> Problem {
    let mut first_edge = vec![0];
    (0..n).for_each(|vertex| first_edge.push(first_edge[vertex] + 1 + hash(vertex, 1) % 11));
    let edges = below(n, first_edge[n] as usize, 2);
    let levels: Vec<i32> = below(4, n, 3).iter().map(|&kind| [-1, -1, 0, 1][kind as usize]).collect();
    let mut after = levels.clone();
    for vertex in (0..n).filter(|&vertex| levels[vertex] == 1) {
        for &to in &edges[first_edge[vertex] as usize..first_edge[vertex + 1] as usize] {
            if after[to as usize] == -1 {
                after[to as usize] = 2;
            }
        }
    }
    (vec![int(n), int(1), buffer(&first_edge), buffer(&edges), state(&levels)], exactly(after))
}
