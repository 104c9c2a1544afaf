/* ONNX Runtime at its best on one thread: every graph optimisation, and buffers bound once. */

#include <onnxruntime/core/session/onnxruntime_c_api.h>

#define TRY(call) do { OrtStatus *s = api->call; if (s) return api->GetErrorMessage(s); } while (0)

static const OrtApi *api;
static OrtEnv *env;
static OrtSession *session;
static OrtIoBinding *binding;
static OrtRunOptions *run_options;

/* Each function returns an error's message, or NULL. */

const char *open_model(const char *path) {
  OrtSessionOptions *options;
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  TRY(CreateEnv(ORT_LOGGING_LEVEL_ERROR, "benchmark", &env));
  TRY(DisableTelemetryEvents(env));
  TRY(CreateSessionOptions(&options));
  TRY(SetIntraOpNumThreads(options, 1));
  TRY(SetInterOpNumThreads(options, 1));
  TRY(SetSessionGraphOptimizationLevel(options, ORT_ENABLE_ALL));
  TRY(CreateSession(env, path, options, &session));
  TRY(CreateIoBinding(session, &binding));
  TRY(CreateRunOptions(&run_options));
  return NULL;
}

const char *bind_tensor(int is_output, const char *name, void *data, size_t bytes,
                        const int64_t *shape, size_t rank, ONNXTensorElementDataType type) {
  OrtMemoryInfo *memory;
  OrtValue *value;
  TRY(CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  TRY(CreateTensorWithDataAsOrtValue(memory, data, bytes, shape, rank, type, &value));
  if (is_output)
    TRY(BindOutput(binding, name, value));
  else
    TRY(BindInput(binding, name, value));
  return NULL;
}

const char *run_model(void) {
  TRY(RunWithBinding(session, run_options, binding));
  return NULL;
}
