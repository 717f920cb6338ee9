//! Finds the right PTX in each kind of build that the real nvcc makes. It needs nvcc 12.9 or later, and
//! nvcc 13.5 for `--concat`.

mod common;

use common::{fatbin, nvcc};
use fatbin::{Arch, Compression, EntryKind, Error, Fatbin, ImageKind, Missing, NewerPtx, Origin, Ptx};

fn select(image: &[u8], gpu: u32) -> Result<Vec<Ptx>, Error> {
    let modules = fatbin::modules(image).unwrap();
    assert_eq!(modules.len(), 1);
    modules[0].select(gpu, NewerPtx::BesideCubin)
}

/// The architecture chosen, which the text's own `.target` has to bear out.
fn chosen(image: &[u8], gpu: u32) -> String {
    let [ptx] = &select(image, gpu).unwrap()[..] else { panic!("not one text") };
    let target = ptx.text.split(".target").nth(1).unwrap().split([' ', ',', '\n']).nth(1).unwrap();
    assert_eq!(Arch::from_name(target), Some(ptx.arch));
    assert!(ptx.text.contains(".entry _Z6secondPi") && !ptx.text.contains('\0'));
    ptx.arch.to_string()
}

fn wrong_gpu(image: &[u8], gpu: u32) -> Missing {
    match select(image, gpu) {
        Err(Error::WrongGpu(missing)) => missing,
        other => panic!("{other:?}"),
    }
}

/// The kernel of each unit of each module that is not empty.
fn kernels(image: &[u8], gpu: u32) -> Vec<Vec<&'static str>> {
    let kernel = |ptx: &Ptx| {
        let defines = |name: &&str| ptx.text.contains(&format!(".entry _Z{}{name}Pi", name.len()));
        ["first", "second", "third"].into_iter().find(defines).unwrap_or("none")
    };
    let units = |module: &fatbin::Module| {
        module.select(gpu, NewerPtx::BesideCubin).unwrap().iter().map(kernel).collect()
    };
    let mut found: Vec<Vec<_>> = fatbin::modules(image).unwrap().iter().map(units).collect();
    found.retain(|units| !units.is_empty());
    found.iter_mut().for_each(|units| units.sort());
    found.sort();
    found
}

#[test]
fn every_compression_gives_the_same_text() {
    let mut texts = Vec::new();
    for (mode, compression) in
        [("none", Compression::None), ("speed", Compression::Lz4), ("size", Compression::Zstd)]
    {
        let image = fatbin(&format!("-arch=sm_80 --compress-mode={mode}"));
        assert_eq!(fatbin::identify(&image), ImageKind::Fatbin);
        let entries = Fatbin::parse(&image).unwrap().entries;
        let entry = entries.iter().find(|entry| entry.kind == EntryKind::Ptx).unwrap();
        assert_eq!(entry.compression, compression);
        let text = entry.text().unwrap();
        assert!(text.contains(&format!(".version {}.{}", entry.version.0, entry.version.1)));
        texts.push(text);
    }
    assert!(texts.iter().all(|text| *text == texts[0] && text.trim_end().ends_with('}')));
}

#[test]
fn concatenated_entries_are_read_like_separate_ones() {
    let targets = "-gencode arch=compute_80,code=[sm_80,compute_80] -gencode arch=compute_90a,code=[sm_90a,compute_90a]";
    let contents = |image: &[u8]| -> Vec<_> {
        let describe = |entry: &fatbin::Entry| {
            let bytes = entry.bytes().unwrap();
            let kept =
                if entry.kind == EntryKind::Ptx { entry.text().unwrap().into() } else { bytes[..4].to_vec() };
            (entry.arch, entry.kind == EntryKind::Ptx, kept)
        };
        let mut all: Vec<_> = Fatbin::parse(image).unwrap().entries.iter().map(describe).collect();
        all.sort();
        all
    };
    for flags in ["", "-Xptxas -O1", "-rdc=true --compress-mode=speed"] {
        let image = fatbin(&format!("--concat {targets} {flags}"));
        assert_eq!(image[16..18], [0, 1], "nvcc did not concatenate");
        assert_eq!(contents(&image), contents(&fatbin(&format!("{targets} {flags}"))));
    }
    // With line information, the nested headers also hold the source's name.
    let image = fatbin(&format!("--concat -lineinfo {targets}"));
    assert_eq!([80, 90].map(|gpu| chosen(&image, gpu)), ["80", "90a"]);
    // The first member's contents are said to start past the end.
    let mut corrupt = image;
    corrupt[16 + 64 + 8 + 4..][..4].fill(0xff);
    assert!(matches!(Fatbin::parse(&corrupt), Err(Error::Malformed(_))));
}

#[test]
fn the_newest_ptx_that_fits_is_chosen() {
    let image = fatbin("-gencode arch=compute_90,code=compute_90 -gencode arch=compute_80,code=compute_80");
    assert_eq!([80, 89, 90, 120].map(|gpu| chosen(&image, gpu)), ["80", "80", "90", "90"]);
    let missing = wrong_gpu(&image, 75);
    assert_eq!([75, 80].map(|gpu| missing.would_run_on(gpu)), [false, true]);
    assert_eq!(missing.nvcc_flag(), "-gencode arch=compute_75,code=compute_75");
    let message =
        "the only PTX is for compute_80, compute_90, which a GPU of compute capability 7.5 cannot run";
    assert_eq!(Error::WrongGpu(missing).to_string(), message);

    let listed = fatbin::modules(&image).unwrap()[0].select(75, NewerPtx::Always).unwrap();
    assert_eq!(listed[0].arch.to_string(), "80");
}

#[test]
fn suffixes_limit_where_ptx_runs() {
    let both = fatbin("-arch=sm_90a");
    assert_eq!([90, 120].map(|gpu| chosen(&both, gpu)), ["90a", "90"]);
    let family = fatbin("-arch=sm_100f");
    assert_eq!([100, 103, 120].map(|gpu| chosen(&family, gpu)), ["100f", "100f", "100"]);
    let specific = fatbin("-gencode arch=compute_90a,code=[sm_90a,compute_90a]");
    assert_eq!(wrong_gpu(&specific, 120).kernels, ["_Z6secondPi"]);
}

#[test]
fn newer_ptx_needs_a_cubin_that_would_run() {
    let image = fatbin("-gencode arch=compute_86,code=sm_86 -gencode arch=compute_120,code=compute_120");
    assert_eq!([86, 89, 120].map(|gpu| chosen(&image, gpu)), ["120"; 3]);
    for gpu in [75, 80, 90] {
        let missing = wrong_gpu(&image, gpu);
        assert!(missing.would_run_on(120) && !missing.would_run_on(86));
    }
    let of_family =
        |image: &[u8], gpu| fatbin::modules(image).unwrap()[0].select(gpu, NewerPtx::OfSameFamily);
    assert!(matches!(of_family(&image, 86), Err(Error::WrongGpu(_))));
    let near = fatbin("-gencode arch=compute_80,code=sm_80 -gencode arch=compute_89,code=compute_89");
    assert_eq!(of_family(&near, 80).unwrap()[0].arch.capability, 89);
    let all = fatbin("-arch=all-major");
    assert_eq!([75, 80, 90].map(|gpu| chosen(&all, gpu)), [(); 3].map(|()| chosen(&all, 120)));
}

#[test]
fn a_build_without_ptx_names_its_kernels_and_the_flag() {
    let cubin_only = "-gencode arch=compute_80,code=sm_80";
    let images = [fatbin(cubin_only), fatbin(&format!("{cubin_only} -Xfatbin -compress-all"))];
    for image in images.into_iter().chain([nvcc(&["-cubin -arch=sm_80 second.cu -o out"])]) {
        let error = select(&image, 120).unwrap_err();
        assert_eq!(error.to_string(), "there is no PTX, only machine code for sm_80");
        let Error::NoPtx(missing) = error else { panic!() };
        assert_eq!(missing.kernels, ["_Z6secondPi"]);
        assert_eq!(missing.nvcc_flag(), "-gencode arch=compute_80,code=compute_80");
    }
}

#[test]
fn debug_information_keeps_ptx_in_a_cubin() {
    let images = [
        nvcc(&["-cubin -arch=sm_80 -lineinfo second.cu -o out"]),
        fatbin("-gencode arch=compute_80,code=sm_80 -lineinfo"),
        fatbin("-gencode arch=compute_80,code=sm_80 -G"),
    ];
    for image in images {
        assert_eq!(chosen(&image, 86), "80");
        let origins = [86, 120].map(|gpu| select(&image, gpu).unwrap()[0].origin);
        assert_eq!(origins, [Origin::Cubin, Origin::CubinForOtherGpu]);
        assert!(wrong_gpu(&image, 75).would_run_on(80));
    }
    assert_eq!(select(&fatbin("-arch=sm_80 -lineinfo"), 80).unwrap()[0].origin, Origin::Entry);
}

#[test]
fn a_bare_cubin_tells_its_architecture_and_length() {
    for (arch, gpu) in [("90", 90), ("90a", 90), ("120", 120), ("120a", 120)] {
        let image = nvcc(&[&format!("-cubin -arch=sm_{arch} -lineinfo second.cu -o out")]);
        assert_eq!(fatbin::identify(&image), ImageKind::Cubin);
        assert_eq!(chosen(&image, gpu), arch);
        assert_eq!(fatbin::image_length(|length| &image[..length]), Ok(Some(image.len())));
    }
}

#[test]
fn host_files_give_a_module_for_each_unit() {
    for flags in ["", "-arch=sm_120", "-Xcompiler -no-pie", "-shared -Xcompiler -fPIC"] {
        let image = nvcc(&[&format!("second.cu third.cu -o out {flags}")]);
        assert_eq!(fatbin::identify(&image), ImageKind::HostElf);
        assert_eq!(kernels(&image, 120), [["second"], ["third"]], "{flags}");
    }
    for flags in ["-c", "-dc"] {
        assert_eq!(kernels(&nvcc(&[&format!("second.cu -o out {flags}")]), 120), [["second"]], "{flags}");
    }
    assert!(fatbin::modules(&std::fs::read(std::env::current_exe().unwrap()).unwrap()).unwrap().is_empty());
}

#[test]
fn the_units_of_a_device_link_load_together() {
    // A link for a virtual architecture takes in the device runtime library.
    let builds = [
        "-arch=sm_80",
        "-arch=compute_80",
        "-arch=sm_80 -Xcompiler -no-pie",
        "-arch=sm_80 -shared -Xcompiler -fPIC",
        "-gencode arch=compute_80,code=sm_80 -lineinfo",
    ];
    for flags in builds {
        let image = nvcc(&[&format!("-rdc=true first.cu second.cu -o out {flags}")]);
        for gpu in [80, 120, 130] {
            assert_eq!(kernels(&image, gpu), [["first", "second"]], "{flags}");
        }
    }
}

#[test]
fn separate_device_links_stay_apart() {
    let image = nvcc(&[
        "-dc first.cu second.cu third.cu",
        "-dlink first.o second.o -o one.o",
        "-dlink third.o -o two.o",
        "--no-device-link two.o first.o third.o second.o one.o -o out",
    ]);
    assert_eq!(kernels(&image, 120), [vec!["first", "second"], vec!["third"]]);
}

#[test]
fn one_unit_without_ptx_fails_the_link() {
    let image = nvcc(&[
        "-dc -arch=sm_80 -lineinfo first.cu",
        "-dc -gencode arch=compute_80,code=sm_80 second.cu",
        "-arch=sm_80 -lineinfo first.o second.o -o out",
    ]);
    assert!(matches!(select(&image, 80), Err(Error::NoPtx(missing)) if missing.kernels == ["_Z6secondPi"]));
}

#[test]
fn lto_ir_is_not_ptx() {
    assert_eq!(chosen(&nvcc(&["-dc -arch=sm_80 -dlto second.cu -o out"]), 80), "80");
    let image = nvcc(&["-dc -gencode arch=compute_80,code=lto_80 second.cu -o out"]);
    assert_eq!(select(&image, 80).unwrap_err().to_string(), "there is no PTX, only LTO IR");
}

#[test]
fn ptx_from_a_cubin_gets_its_source_lines_back() {
    let builds = [
        &["-cubin -arch=sm_80 -lineinfo inlined.cu -o out"][..],
        &[
            "-cubin -rdc=true -arch=sm_120 -lineinfo second.cu inlined.cu",
            "-dlink -cubin -arch=sm_120 -lineinfo second.cubin inlined.cubin -o out",
        ],
    ];
    for (commands, gpu) in builds.into_iter().zip([80, 120]) {
        let units = select(&nvcc(commands), gpu).unwrap();
        let text = &units.iter().find(|unit| unit.text.contains("outer")).unwrap().text;
        // The lines of the last directives before an access, from the outermost call inwards.
        let lines = |access: &str| {
            let directives =
                text[..text.find(access).unwrap()].lines().rfind(|line| line.starts_with(".loc"));
            let each = directives.unwrap().split(".loc 1 ").skip(1);
            each.map(|directive| directive.split(' ').next().unwrap().parse().unwrap()).collect::<Vec<u32>>()
        };
        assert_eq!(["+4]", "+8]", "+12]", "+16]"].map(lines), [&[8, 2][..], &[5], &[9], &[13]]);
        assert!(text.lines().any(|line| line.starts_with(".file 1 ") && line.ends_with("/inlined.cu\"")));
    }
}

#[test]
fn a_brace_in_a_comment_puts_no_source_line_outside_a_function() {
    let units = select(&nvcc(&["-cubin -arch=sm_80 -G commented.cu -o out"]), 80).unwrap();
    let (text, mut is_in_function) = (&units[0].text, false);
    assert!(text.contains("/* { */") && text.contains(".loc 1 5 "));
    for line in text.lines() {
        is_in_function = line == "{" || is_in_function && line != "}";
        assert!(is_in_function || !line.starts_with(".loc "), "{text}");
    }
}
