// What the CPU cannot run, declared so that the error gives the reason at the reader's line.
#pragma once

#define WB_UNSUPPORTED(what) __attribute__((unavailable("the CPU back end does not support " what)))

#define WB_TEXTURE(name) template <class T = float> WB_UNSUPPORTED("textures and surfaces") T name(...);
WB_TEXTURE(tex1Dfetch) WB_TEXTURE(tex1D) WB_TEXTURE(tex2D) WB_TEXTURE(tex3D) WB_TEXTURE(texCubemap)
WB_TEXTURE(tex1DLod) WB_TEXTURE(tex2DLod) WB_TEXTURE(tex3DLod) WB_TEXTURE(tex1DLayered) WB_TEXTURE(tex2DLayered)
WB_TEXTURE(tex2Dgather) WB_TEXTURE(surf1Dread) WB_TEXTURE(surf2Dread) WB_TEXTURE(surf3Dread)
WB_TEXTURE(surf1Dwrite) WB_TEXTURE(surf2Dwrite) WB_TEXTURE(surf3Dwrite)
#undef WB_TEXTURE

WB_UNSUPPORTED("address spaces") size_t __cvta_generic_to_shared(const void*);
WB_UNSUPPORTED("address spaces") size_t __cvta_generic_to_global(const void*);
WB_UNSUPPORTED("address spaces") unsigned __isShared(const void*);
WB_UNSUPPORTED("address spaces") unsigned __isGlobal(const void*);

// Alone it changes nothing: cooperative_groups::this_cluster() is refused.
#define __cluster_dims__(...)

namespace wb {

// To stand in the source in place of what C++ cannot parse. An unused inline function may hold them.
__attribute__((error("the CPU back end does not support inline PTX (asm)"))) void inline_ptx();
__attribute__((error("the CPU back end does not support launching a kernel from a kernel"))) void nested_launch();

}  // namespace wb
