// Texture references, which CUDA 12 removed. Each is a __device__ variable that holds a
// texture object. The host's copy of the variable has the settings, which take effect
// when it is bound.
#pragma once
#ifdef __CUDACC__
#ifdef __NVCC__
#pragma nv_diag_suppress 20091, \
    20092  // that the host reads or writes a __device__ variable
#endif

// The variable starts as zeros, which must mean clamping.
struct kl_address_mode {
    int bits;
    void operator=(cudaTextureAddressMode mode) { bits = mode ^ cudaAddressModeClamp; }
    operator cudaTextureAddressMode() const {
        return cudaTextureAddressMode(bits ^ cudaAddressModeClamp);
    }
};

struct textureReference {
    cudaTextureObject_t object;
    int normalized;
    cudaTextureFilterMode filterMode;
    kl_address_mode addressMode[3];
    cudaChannelFormatDesc channelDesc;
};

template <typename T, int AXES = 1, cudaTextureReadMode MODE = cudaReadModeElementType>
struct kl_texture : textureReference {};

#define KL_TEMPLATE template <typename T, int AXES, cudaTextureReadMode MODE>
#define KL_TEXTURE const kl_texture<T, AXES, MODE>

// What a fetch gives: the texel, or as many floats as that has channels.
template <typename T>
auto kl_floats(T texel, int) -> decltype(texel.w, float4());
template <typename T>
auto kl_floats(T texel, long) -> decltype(texel.y, float2());
template <typename T>
float kl_floats(T texel, ...);
template <typename T, cudaTextureReadMode MODE>
struct kl_fetched {
    using type = T;
};
template <typename T>
struct kl_fetched<T, cudaReadModeNormalizedFloat> {
    using type = decltype(kl_floats(T(), 0));
};

#define KL_FETCH(name)                                                                 \
    template <typename T, int AXES, cudaTextureReadMode MODE, typename... Coordinates> \
    __device__ auto name(KL_TEXTURE& from, Coordinates... at) {                        \
        return name<typename kl_fetched<T, MODE>::type>(from.object, at...);           \
    }
KL_FETCH(tex1Dfetch)
KL_FETCH(tex1D) KL_FETCH(tex2D) KL_FETCH(tex3D)

    inline cudaError_t
    kl_set_object(const textureReference* reference, cudaTextureObject_t object) {
    cudaTextureObject_t old;
    if (cudaError_t error =
            cudaMemcpyFromSymbol(&old, (const void*)reference, sizeof old))
        return error;
    cudaDestroyTextureObject(old);
    return cudaMemcpyToSymbol((const void*)reference, &object, sizeof object);
}

KL_TEMPLATE cudaError_t kl_bind(KL_TEXTURE& reference, const cudaResourceDesc& resource,
                                size_t* offset) {
    cudaTextureDesc settings = {};
    for (int axis = 0; axis < 3; ++axis)
        settings.addressMode[axis] = reference.addressMode[axis];
    settings.filterMode = reference.filterMode;
    settings.normalizedCoords = reference.normalized;
    settings.readMode = MODE;
    if (offset) *offset = 0;
    cudaTextureObject_t object;
    if (cudaError_t error =
            cudaCreateTextureObject(&object, &resource, &settings, nullptr))
        return error;
    return kl_set_object(&reference, object);
}

KL_TEMPLATE cudaError_t cudaBindTexture(size_t* offset, KL_TEXTURE& reference,
                                        const void* data,
                                        const cudaChannelFormatDesc& format,
                                        size_t bytes = ~0u) {
    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {(void*)data, format, bytes};
    return kl_bind(reference, resource, offset);
}
KL_TEMPLATE cudaError_t cudaBindTexture(size_t* offset, KL_TEXTURE& reference,
                                        const void* data, size_t bytes = ~0u) {
    return cudaBindTexture(offset, reference, data, cudaCreateChannelDesc<T>(), bytes);
}
KL_TEMPLATE cudaError_t cudaBindTexture(size_t* offset, KL_TEXTURE* reference,
                                        const void* data,
                                        const cudaChannelFormatDesc* format,
                                        size_t bytes = ~0u) {
    return cudaBindTexture(offset, *reference, data, *format, bytes);
}

KL_TEMPLATE cudaError_t cudaBindTexture2D(size_t* offset, KL_TEXTURE& reference,
                                          const void* data,
                                          const cudaChannelFormatDesc& format,
                                          size_t width, size_t height, size_t pitch) {
    cudaResourceDesc resource = {cudaResourceTypePitch2D};
    resource.res.pitch2D = {(void*)data, format, width, height, pitch};
    return kl_bind(reference, resource, offset);
}
KL_TEMPLATE cudaError_t cudaBindTexture2D(size_t* offset, KL_TEXTURE& reference,
                                          const void* data, size_t width, size_t height,
                                          size_t pitch) {
    return cudaBindTexture2D(offset, reference, data, cudaCreateChannelDesc<T>(), width,
                             height, pitch);
}
KL_TEMPLATE cudaError_t cudaBindTexture2D(size_t* offset, KL_TEXTURE* reference,
                                          const void* data,
                                          const cudaChannelFormatDesc* format,
                                          size_t width, size_t height, size_t pitch) {
    return cudaBindTexture2D(offset, *reference, data, *format, width, height, pitch);
}

// An array knows its own format.
KL_TEMPLATE cudaError_t cudaBindTextureToArray(KL_TEXTURE& reference,
                                               cudaArray_const_t array,
                                               cudaChannelFormatDesc = {}) {
    cudaResourceDesc resource = {cudaResourceTypeArray};
    resource.res.array.array = (cudaArray_t)array;
    return kl_bind(reference, resource, nullptr);
}
KL_TEMPLATE cudaError_t cudaBindTextureToArray(KL_TEXTURE* reference,
                                               cudaArray_const_t array,
                                               const cudaChannelFormatDesc*) {
    return cudaBindTextureToArray(*reference, array);
}

inline cudaError_t cudaUnbindTexture(const textureReference* reference) {
    return kl_set_object(reference, 0);
}
inline cudaError_t cudaUnbindTexture(const textureReference& reference) {
    return kl_set_object(&reference, 0);
}

#undef KL_FETCH
#undef KL_TEXTURE
#undef KL_TEMPLATE
#define texture __device__ kl_texture
#endif
