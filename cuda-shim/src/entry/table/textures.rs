//! The entry points for arrays, textures and surfaces.

use super::*;
use crate::api::texture::array_copy::{self, BoxCopy};
use crate::api::texture::{array, object, reference};
use crate::state::texture::array::{Descriptor2D, Descriptor3D, Requirements};
use crate::state::texture::describe::{ResourceDescription, TextureDescription, ViewDescription};

entry_points! {
    implemented {
        // Arrays
        cuArrayCreate_v2 3020 = array::create(Out<Array>, In<Descriptor2D>);
        cuArray3DCreate_v2 3020 = array::create_3d(Out<Array>, In<Descriptor3D>);
        cuArrayDestroy 2000 = array::destroy(Array);
        cuArrayGetDescriptor_v2 3020 = array::descriptor(Out<Descriptor2D>, Array);
        cuArray3DGetDescriptor_v2 3020 = array::descriptor_3d(Out<Descriptor3D>, Array);
        cuArrayGetPlane 11020 = array::plane(Out<Array>, Array, u32);
        cuArrayGetMemoryRequirements 11060 = array::requirements(Out<Requirements>, Array, i32);
        cuArrayGetSparseProperties 11010 = array::sparse_properties(Out<c_void>, u64);
        cuMipmappedArrayCreate 5000 = array::create_mipmap(Out<Mipmap>, In<Descriptor3D>, u32);
        cuMipmappedArrayDestroy 5000 = array::destroy_mipmap(Mipmap);
        cuMipmappedArrayGetLevel 5000 = array::mipmap_level(Out<Array>, Mipmap, u32);
        cuMipmappedArrayGetMemoryRequirements 11060
            = array::mipmap_requirements(Out<Requirements>, Mipmap, i32);
        cuMipmappedArrayGetSparseProperties 11010 = array::sparse_properties(Out<c_void>, u64);
        cuMemcpyHtoA_v2 3020 | cuMemcpyHtoA_v2_ptds 7000 = array_copy::from_host(Array, u64, u64, u64);
        cuMemcpyHtoAAsync_v2 3020 | cuMemcpyHtoAAsync_v2_ptsz 7000
            = array_copy::from_host_async(Array, u64, u64, u64, Stream);
        cuMemcpyDtoA_v2 3020 | cuMemcpyDtoA_v2_ptds 7000 = array_copy::from_device(Array, u64, u64, u64);
        cuMemcpyAtoH_v2 3020 | cuMemcpyAtoH_v2_ptds 7000 = array_copy::to_host(u64, Array, u64, u64);
        cuMemcpyAtoHAsync_v2 3020 | cuMemcpyAtoHAsync_v2_ptsz 7000
            = array_copy::to_host_async(u64, Array, u64, u64, Stream);
        cuMemcpyAtoD_v2 3020 | cuMemcpyAtoD_v2_ptds 7000 = array_copy::to_device(u64, Array, u64, u64);
        cuMemcpyAtoA_v2 3020 | cuMemcpyAtoA_v2_ptds 7000 = array_copy::between(Array, u64, Array, u64, u64);
        cuMemcpy3DBatchAsync 12080 | cuMemcpy3DBatchAsync_ptsz 12080
            = array_copy::batch_with_index(usize, In<BoxCopy>, Out<usize>, u64, Stream);
        cuMemcpy3DBatchAsync_v2 13000 | cuMemcpy3DBatchAsync_v2_ptsz 13000
            = array_copy::batch(usize, In<BoxCopy>, u64, Stream);
        cuMemcpy3DWithAttributesAsync 13020 | cuMemcpy3DWithAttributesAsync_ptsz 13020
            = array_copy::one_box(In<BoxCopy>, u64, Stream);

        // Texture and surface objects
        cuTexObjectCreate 5000 = object::create_texture(
            Out<TexObject>, In<ResourceDescription>, In<TextureDescription>, In<ViewDescription>
        );
        cuTexObjectDestroy 5000 = object::destroy_texture(TexObject);
        cuTexObjectGetResourceDesc 5000 = object::texture_resource(Out<ResourceDescription>, TexObject);
        cuTexObjectGetTextureDesc 5000 = object::texture_description(Out<TextureDescription>, TexObject);
        cuTexObjectGetResourceViewDesc 5000 = object::texture_view(Out<ViewDescription>, TexObject);
        cuSurfObjectCreate 5000 = object::create_surface(Out<SurfObject>, In<ResourceDescription>);
        cuSurfObjectDestroy 5000 = object::destroy_surface(SurfObject);
        cuSurfObjectGetResourceDesc 5000 = object::surface_resource(Out<ResourceDescription>, SurfObject);
        cuDeviceGetTexture1DLinearMaxWidth 11010 = object::linear_max_width(Out<u64>, u32, u32, i32);

        // Texture and surface references
        cuModuleGetTexRef 2000 = reference::texture_of_module(Out<TexRef>, Module, Text);
        cuModuleGetSurfRef 3000 = reference::surface_of_module(Out<SurfRef>, Module, Text);
        cuTexRefCreate 2000 = reference::create(Out<TexRef>);
        cuTexRefDestroy 2000 = reference::destroy(TexRef);
        cuParamSetTexRef 2000 = reference::offer_to_function(Function, i32, TexRef);
        cuTexRefSetArray 2000 = reference::set_array(TexRef, Array, u32);
        cuTexRefSetMipmappedArray 5000 = reference::set_mipmap(TexRef, Mipmap, u32);
        cuTexRefSetAddress_v2 3020 = reference::set_address(Out<u64>, TexRef, u64, u64);
        cuTexRefSetAddress2D_v2 3020 = reference::set_address_2d(TexRef, In<Descriptor2D>, u64, u64);
        cuTexRefSetAddress2D_v3 4010 = reference::set_address_2d(TexRef, In<Descriptor2D>, u64, u64);
        cuTexRefSetFormat 2000 = reference::set_format(TexRef, u32, u32);
        cuTexRefSetAddressMode 2000 = reference::set_address_mode(TexRef, u32, u32);
        cuTexRefSetFilterMode 2000 = reference::set_filter(TexRef, u32);
        cuTexRefSetMipmapFilterMode 5000 = reference::set_level_filter(TexRef, u32);
        cuTexRefSetMipmapLevelBias 5000 = reference::set_level_bias(TexRef, f32);
        cuTexRefSetMipmapLevelClamp 5000 = reference::set_level_clamp(TexRef, f32, f32);
        cuTexRefSetMaxAnisotropy 5000 = reference::set_max_anisotropy(TexRef, u32);
        cuTexRefSetBorderColor 8000 = reference::set_border(TexRef, In<[u32; 4]>);
        cuTexRefSetFlags 2000 = reference::set_flags(TexRef, u32);
        cuTexRefGetAddress_v2 3020 = reference::address(Out<u64>, TexRef);
        cuTexRefGetArray 2000 = reference::array(Out<Array>, TexRef);
        cuTexRefGetMipmappedArray 5000 = reference::mipmap(Out<Mipmap>, TexRef);
        cuTexRefGetFormat 2000 = reference::format(Out<u32>, Out<u32>, TexRef);
        cuTexRefGetAddressMode 2000 = reference::address_mode(Out<u32>, TexRef, u32);
        cuTexRefGetFilterMode 2000 = reference::filter(Out<u32>, TexRef);
        cuTexRefGetMipmapFilterMode 5000 = reference::level_filter(Out<u32>, TexRef);
        cuTexRefGetMipmapLevelBias 5000 = reference::level_bias(Out<f32>, TexRef);
        cuTexRefGetMipmapLevelClamp 5000 = reference::level_clamp(Out<f32>, Out<f32>, TexRef);
        cuTexRefGetMaxAnisotropy 5000 = reference::max_anisotropy(Out<u32>, TexRef);
        cuTexRefGetBorderColor 8000 = reference::border(Out<[u32; 4]>, TexRef);
        cuTexRefGetFlags 2000 = reference::flags(Out<u32>, TexRef);
        cuSurfRefSetArray 3000 = reference::set_surface_array(SurfRef, Array, u32);
        cuSurfRefGetArray 3000 = reference::surface_array(Out<Array>, SurfRef);
    }

    unfinished {
        cuArray3DCreate 2000, cuArray3DGetDescriptor 2000, cuArrayCreate 2000, cuArrayGetDescriptor 2000,
        cuMemMapArrayAsync 11010, cuMemMapArrayAsync_ptsz 11010, cuTexRefGetAddress 2000,
        cuTexRefSetAddress 2000, cuTexRefSetAddress2D 2020,
    }
}
