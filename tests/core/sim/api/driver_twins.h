// Driver calls that do what a call of the runtime does. They are counted, and
// made to fail, under that call's name.

#ifndef GRAPHLEASE_TESTS_CORE_SIM_API_DRIVER_TWINS_H_
#define GRAPHLEASE_TESTS_CORE_SIM_API_DRIVER_TWINS_H_

#include <cuda.h>

namespace graphlease::sim {

CUresult EventRecord(CUevent event, CUstream stream);
CUresult FuncGetAttribute(int* value, CUfunction_attribute attribute,
                          CUfunction function);
CUresult GraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                      const CUDA_KERNEL_NODE_PARAMS* kernel);
CUresult FuncSetAttribute(CUfunction function, CUfunction_attribute attribute,
                          int value);
CUresult GraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                      const CUDA_MEMSET_NODE_PARAMS* fill,
                                      CUcontext context);
CUresult GraphConditionalHandleCreate(CUgraphConditionalHandle* handle,
                                      CUgraph graph, CUcontext context,
                                      unsigned value, unsigned flags);
CUresult GraphAddNode(CUgraphNode* added, CUgraph graph,
                      const CUgraphNode* dependencies,
                      const CUgraphEdgeData* edges, size_t count,
                      CUgraphNodeParams* parameters);
CUresult GraphNodeGetType(CUgraphNode node, CUgraphNodeType* type);
CUresult GraphLaunch(CUgraphExec executable, CUstream stream);
CUresult KernelGetFunction(CUfunction* function, CUkernel kernel);
CUresult LaunchKernelEx(const CUlaunchConfig* config, CUfunction function,
                        void** parameters, void** extra);
CUresult StreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status);

}  // namespace graphlease::sim

#endif  // GRAPHLEASE_TESTS_CORE_SIM_API_DRIVER_TWINS_H_
