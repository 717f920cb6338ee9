//! How large an array may be: the tables under `cuArray3DCreate` and `cuMipmappedArrayCreate`.

use simcore::device::Attribute::{self, *};
use simcore::device::Profile;
use simcore::texture::Geometry;

/// The greatest width, height and depth. A side that has no attribute is decided by the geometry.
type Bounds = [Option<Attribute>; 3];

#[derive(Clone, Copy)]
pub struct Uses {
    pub mipmap: bool,
    pub gather: bool,
    pub surface: bool,
}

pub fn allow(profile: &Profile, geometry: Geometry, extent: [u32; 3], uses: Uses) -> bool {
    let fits = |bounds: Bounds| {
        bounds
            .into_iter()
            .zip(extent)
            .all(|(bound, side)| bound.is_none_or(|bound| side <= profile.limit(bound)))
    };
    let alternate =
        [MaximumTexture3dWidthAlternate, MaximumTexture3dHeightAlternate, MaximumTexture3dDepthAlternate];
    let gather = [Some(MaximumTexture2dGatherWidth), Some(MaximumTexture2dGatherHeight), None];
    (fits(of_texture(geometry, uses.mipmap)) || geometry.dimensions == 3 && fits(alternate.map(Some)))
        && (!uses.gather || geometry == Geometry::plain(2) && fits(gather))
        && (!uses.surface || fits(of_surface(geometry)))
}

fn of_texture(Geometry { dimensions, layered, cube }: Geometry, mipmap: bool) -> Bounds {
    match (dimensions, layered) {
        (_, false) if cube => [Some(MaximumTexturecubemapWidth), None, None],
        (_, true) if cube => {
            [Some(MaximumTexturecubemapLayeredWidth), None, Some(MaximumTexturecubemapLayeredLayers)]
        }
        (1, false) if mipmap => [Some(MaximumTexture1dMipmappedWidth), None, None],
        (2, false) if mipmap => {
            [Some(MaximumTexture2dMipmappedWidth), Some(MaximumTexture2dMipmappedHeight), None]
        }
        (1, false) => [Some(MaximumTexture1dWidth), None, None],
        (2, false) => [Some(MaximumTexture2dWidth), Some(MaximumTexture2dHeight), None],
        (1, true) => [Some(MaximumTexture1dLayeredWidth), None, Some(MaximumTexture1dLayeredLayers)],
        (2, true) => {
            [MaximumTexture2dLayeredWidth, MaximumTexture2dLayeredHeight, MaximumTexture2dLayeredLayers]
                .map(Some)
        }
        _ => [MaximumTexture3dWidth, MaximumTexture3dHeight, MaximumTexture3dDepth].map(Some),
    }
}

fn of_surface(Geometry { dimensions, layered, cube }: Geometry) -> Bounds {
    match (dimensions, layered) {
        (_, false) if cube => [Some(MaximumSurfacecubemapWidth), None, None],
        (_, true) if cube => {
            [Some(MaximumSurfacecubemapLayeredWidth), None, Some(MaximumSurfacecubemapLayeredLayers)]
        }
        (1, false) => [Some(MaximumSurface1dWidth), None, None],
        (2, false) => [Some(MaximumSurface2dWidth), Some(MaximumSurface2dHeight), None],
        (1, true) => [Some(MaximumSurface1dLayeredWidth), None, Some(MaximumSurface1dLayeredLayers)],
        (2, true) => {
            [MaximumSurface2dLayeredWidth, MaximumSurface2dLayeredHeight, MaximumSurface2dLayeredLayers]
                .map(Some)
        }
        _ => [MaximumSurface3dWidth, MaximumSurface3dHeight, MaximumSurface3dDepth].map(Some),
    }
}
