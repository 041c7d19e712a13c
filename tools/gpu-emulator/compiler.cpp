// The calls of NVRTC that the engine makes. A kernel is built by g++ into a shared object in BUILD_FOLDER.

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <string>

namespace {

struct Program {
    std::string source, library, log;
};

int give_size(const std::string& text, size_t* size) {
    *size = text.size() + 1;
    return 0;
}

int give(const std::string& text, char* to) {
    strcpy(to, text.c_str());
    return 0;
}

}  // namespace

extern "C" {

int nvrtcCreateProgram(Program** program, const char* source) {
    *program = new Program{source, {}, {}};
    return 0;
}

int nvrtcCompileProgram(Program* program) {
    // All that comes before the first constant is kernels/ptx.cuh, which device.h replaces.
    const std::string kernel = program->source.substr(program->source.find("constexpr int WORDS"));
    const size_t end = kernel.rfind("(const Args args)"), start = kernel.rfind(' ', end) + 1;
    const std::string entry = kernel.substr(start, end - start);
    const std::string name = entry + "-" + std::to_string(std::hash<std::string>()(kernel));
    program->library = BUILD_FOLDER "/" + name + ".so";
    if (access(program->library.c_str(), R_OK) == 0) return 0;

    const std::string own = name + "-" + std::to_string(gettid());
    std::ofstream(BUILD_FOLDER "/" + own + ".cpp")
        << kernel << "extern \"C\" { int emulated_words = WORDS; void emulated_entry(const Args* args) { " << entry
        << "(*args); } }\n";
    const std::string command = "cd '" BUILD_FOLDER "' && g++ " KERNEL_FLAGS " -shared -include device.h " + own +
                                ".cpp -L. -lcuda -o " + own + " 2>&1 && mv " + own + " " + name + ".so";
    FILE* const output = popen(command.c_str(), "r");
    for (char line[512]; fgets(line, sizeof line, output);) program->log += line;
    return pclose(output);
}

int nvrtcGetProgramLogSize(Program* program, size_t* size) { return give_size(program->log, size); }
int nvrtcGetProgramLog(Program* program, char* log) { return give(program->log, log); }
int nvrtcGetCUBINSize(Program* program, size_t* size) { return give_size(program->library, size); }
int nvrtcGetCUBIN(Program* program, char* cubin) { return give(program->library, cubin); }

int nvrtcDestroyProgram(Program** program) {
    delete *program;
    return 0;
}
}
