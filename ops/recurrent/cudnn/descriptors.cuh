/* cuDNN's handle and descriptors for one layer. */
#ifndef LS_OPS_RECURRENT_CUDNN_DESCRIPTORS_CUH
#define LS_OPS_RECURRENT_CUDNN_DESCRIPTORS_CUH

#include <cudnn.h>

#include <cstdlib>

#include "ops/recurrent/cuda_kernel.h"

namespace ls_cudnn {

inline loomstep_status check(cudnnStatus_t code, const char *call, loomstep_error *err) {
    return code == CUDNN_STATUS_SUCCESS
               ? LOOMSTEP_OK
               : ls_fail(err, LOOMSTEP_DEVICE_ERROR, "%s: %s", call, cudnnGetErrorString(code));
}

#define LS_CUDNN(function, ...) LS_TRY(ls_cudnn::check(function(__VA_ARGS__), #function, err))

template <class Handle, cudnnStatus_t (*Create)(Handle *), cudnnStatus_t (*Destroy)(Handle)> class Owned {
  public:
    Owned() : created(Create(&handle)) {}
    ~Owned() {
        if (handle) Destroy(handle);
    }
    Owned(const Owned &) = delete;
    Owned &operator=(const Owned &) = delete;
    operator Handle() const { return handle; }
    cudnnStatus_t creation() const { return created; }

  private:
    Handle handle = nullptr;
    cudnnStatus_t created;
};

using Tensor = Owned<cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor>;
using Sequences = Owned<cudnnRNNDataDescriptor_t, cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor>;

/* cuDNN sees the padded layer, so its pitches are ours. It has no tables: ids become one-hot rows. */
struct Sizes {
    int inputs, units, gates;
    explicit Sizes(const ls_layer_shape &shape)
        : inputs(ls_padded(shape.vocabulary + shape.inputs)), units(ls_padded(shape.units)),
          gates(shape.gru ? 3 : LS_GATES) {}
};

} // namespace ls_cudnn

/* One stream's. */
struct ls_cudnn_state {
    ls_cudnn::Owned<cudnnHandle_t, cudnnCreate, cudnnDestroy> handle;
    ls_cudnn::Owned<cudnnDropoutDescriptor_t, cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor> no_dropout;
    ls_cudnn::Owned<cudnnRNNDescriptor_t, cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor> layer;
    ls_cudnn::Sequences x, y;
    ls_cudnn::Tensor state;
    int *lengths = nullptr, length_room = 0;
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    size_t weight_bytes = 0;

    ~ls_cudnn_state() { free(lengths); }

    loomstep_status describe_layer(const ls_layer_shape &shape, cudnnRNNAlgo_t algorithm, loomstep_error *err) {
        ls_cudnn::Sizes sizes(shape);
        bool half = shape.precision == LS_F16;
        LS_TRY(ls_cudnn::check(handle.creation(), "cudnnCreate", err));
        type = half ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
        LS_CUDNN(cudnnSetRNNDescriptor_v8, layer, algorithm, shape.gru ? CUDNN_GRU : CUDNN_LSTM, CUDNN_RNN_DOUBLE_BIAS,
                 CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, type, CUDNN_DATA_FLOAT,
                 half ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH, sizes.inputs, sizes.units, sizes.units, 1, no_dropout,
                 CUDNN_RNN_PADDED_IO_DISABLED);
        LS_CUDNN(cudnnGetRNNWeightSpaceSize, handle, layer, &weight_bytes);
        return LOOMSTEP_OK;
    }

    /* A window's order of tokens is cuDNN's packed layout. */
    loomstep_status describe_steps(const ls_layer_shape &shape, const int32_t *offsets, int steps,
                                   size_t *workspace_bytes, loomstep_error *err) {
        ls_cudnn::Sizes sizes(shape);
        int rows = offsets[1] - offsets[0];
        if (length_room < shape.max_rows) {
            free(lengths);
            lengths = static_cast<int *>(malloc(shape.max_rows * sizeof *lengths));
            length_room = lengths ? shape.max_rows : 0;
        }
        if (!lengths) return ls_out_of_memory(err);
        for (int row = 0, length = steps; row < rows; lengths[row++] = length)
            while (offsets[length] - offsets[length - 1] <= row) length--;
        const int shape_of_state[] = {1, rows, sizes.units}, strides[] = {rows * sizes.units, sizes.units, 1};
        size_t reserve_bytes;
        LS_CUDNN(cudnnSetRNNDataDescriptor, x, type, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, steps, rows, sizes.inputs,
                 lengths, nullptr);
        LS_CUDNN(cudnnSetRNNDataDescriptor, y, type, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, steps, rows, sizes.units,
                 lengths, nullptr);
        LS_CUDNN(cudnnSetTensorNdDescriptor, state, type, 3, shape_of_state, strides);
        LS_CUDNN(cudnnGetRNNTempSpaceSizes, handle, layer, CUDNN_FWD_MODE_INFERENCE, x, workspace_bytes,
                 &reserve_bytes);
        return LOOMSTEP_OK;
    }
};

#endif
