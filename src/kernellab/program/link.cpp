// The program's half of the stand-in CUDA runtime. It passes each call over a socket to Kernel Lab's process, and
// reads and writes the program's memory as that process orders. process.py is the other half.
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

namespace {

constexpr int FRAMES = 32;
constexpr uint32_t CRASH = ~0u;  // in place of a function's number
enum : uint64_t { RETURN, READ, WRITE, PRINT, MAP, UNMAP, ALLOCATE, CALL_BACK, BLOCK_SIZE };

struct Call {
    uint32_t function, argument_bytes;
    uint64_t thread, stack[FRAMES];
};
struct Order {
    uint64_t kind, a, b, c, d;
};

int socket_fd, arena_fd, lifeline_fd;
bool is_forked;
pthread_mutex_t one_call_at_a_time;
thread_local sigjmp_buf* on_bad_address;
char buffer[1 << 18], signal_stack[1 << 18];

template <typename Transfer>
void transfer(Transfer some, char* data, size_t size) {
    while (size) {
        const ssize_t done = some(socket_fd, data, size);
        if (done < 0 && errno == EINTR) continue;
        if (done <= 0) _exit(125);
        data += done, size -= done;
    }
}
void send_bytes(const void* data, size_t size) { transfer(write, (char*)data, size); }
void receive_bytes(void* data, size_t size) { transfer(read, (char*)data, size); }

// The program's pointer may be anything, and a bad one is an error to report.
bool try_to_copy(void* to, const void* from, size_t size) {
    sigjmp_buf escape;
    const bool failed = sigsetjmp(escape, 0);
    on_bad_address = failed ? nullptr : &escape;
    if (!failed) memcpy(to, from, size);
    on_bad_address = nullptr;
    return !failed;
}

// The sizes that malloc was asked for, to tell when a copy overruns one. Blocks that collide are forgotten.
struct Block {
    void* start;
    size_t size;
} blocks[1 << 14];
std::atomic_flag blocks_are_locked = ATOMIC_FLAG_INIT;

template <typename Use>
void with_block(void* start, Use use) {
    while (blocks_are_locked.test_and_set(std::memory_order_acquire)) sched_yield();
    use(blocks[uint64_t(start) * 0x9E3779B97F4A7C15 >> 50]);
    blocks_are_locked.clear(std::memory_order_release);
}

uint64_t obey(const Order& order) {
    char* const address = (char*)order.a;
    uint64_t result = 1;
    switch (order.kind) {
        case READ:
        case WRITE:
        case PRINT:
            for (size_t done = 0; done < order.b; done += sizeof buffer) {
                const size_t size = std::min<size_t>(order.b - done, sizeof buffer);
                if (order.kind != READ) receive_bytes(buffer, size);
                if (order.kind == PRINT) fwrite(buffer, 1, size, stdout);
                if (order.kind == WRITE) result = result && try_to_copy(address + done, buffer, size);
                if (order.kind == READ) result = result && try_to_copy(buffer, address + done, size);
                if (order.kind == READ) send_bytes(buffer, size);
            }
            return result;
        case MAP:
            return mmap(address, order.b, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, arena_fd, order.c) == address;
        case UNMAP:
            return !munmap(address, order.b);
        case ALLOCATE:
            return uint64_t(malloc(order.a));
        case CALL_BACK:
            ((void (*)(uint64_t, uint64_t, uint64_t))order.a)(order.b, order.c, order.d);
            return result;
        default:
            with_block(address, [&](Block& block) { result = address && block.start == address ? block.size : 0; });
            return result;
    }
}

// Whatever ends Kernel Lab's process closes the lifeline, and this then ends the program and all that it started.
void* end_with_kernel_lab(void*) {
    char nothing;
    while (read(lifeline_fd, &nothing, 1) < 0 && errno == EINTR) continue;
    kill(0, SIGKILL);
    return nullptr;
}

// A forked process shares the socket, so its calls would be mixed up with its parent's. A byte on the lifeline says so.
void refuse_forked_call() {
    while (write(lifeline_fd, "!", 1) < 0 && errno == EINTR) continue;
    kill(0, SIGKILL);
}

}  // namespace

uint64_t kernellab_call(uint32_t function, const void* arguments, uint32_t argument_bytes) {
    if (is_forked) refuse_forked_call();
    Call call = {function, argument_bytes, uint64_t(pthread_self()), {}};
    const int saved_errno = errno, frames = backtrace((void**)call.stack, FRAMES);
#ifdef __APPLE__
    for (int i = 0; i < frames; ++i) call.stack[i] -= _dyld_get_image_vmaddr_slide(0);
#endif
    (void)frames;
    pthread_mutex_lock(&one_call_at_a_time);
    send_bytes(&call, sizeof call);
    send_bytes(arguments, argument_bytes);
    Order order;
    while (receive_bytes(&order, sizeof order), order.kind != RETURN) {
        const uint64_t result = obey(order);
        send_bytes(&result, sizeof result);
    }
    pthread_mutex_unlock(&one_call_at_a_time);
    errno = saved_errno;
    return order.a;
}

// Every process calls this as it exits, a forked one too.
extern "C" void __cudaUnregisterFatBinary(void**) {}

static void report_crash(int number, siginfo_t* about, void*) {
    if (on_bad_address) siglongjmp(*on_bad_address, 1);
    signal(number, SIG_DFL);
    fflush(stdout);
    const uint64_t arguments[] = {uint64_t(number), uint64_t(about->si_addr)};
    if (!is_forked) kernellab_call(CRASH, arguments, sizeof arguments);
    raise(number);
}

// Before the program's own constructors, which may call CUDA.
__attribute__((constructor(101))) static void connect_to_kernel_lab() {
    const char* const given = getenv("KERNELLAB_LINK");
    unsigned long long memory_bytes;
    if (!given || sscanf(given, "%d %d %d %llu", &socket_fd, &arena_fd, &lifeline_fd, &memory_bytes) != 4) {
        fputs("This program was built for Kernel Lab's simulator. Start it with `kernellab run`.\n", stderr);
        _exit(125);
    }
    unsetenv("KERNELLAB_LINK");
    for (int fd : {socket_fd, arena_fd, lifeline_fd}) fcntl(fd, F_SETFD, FD_CLOEXEC);
    const rlimit memory = {rlim_t(memory_bytes), rlim_t(memory_bytes)}, no_core_file = {0, 0};
    setrlimit(RLIMIT_DATA, &memory);
    setrlimit(RLIMIT_CORE, &no_core_file);
    setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // as on a terminal, so that findings appear in their place

    pthread_mutexattr_t recursive;  // a crash may be reported from within a call
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&one_call_at_a_time, &recursive);
    pthread_t watcher;
    pthread_create(&watcher, nullptr, end_with_kernel_lab, nullptr);
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });

    void* frame;
    backtrace(&frame, 1);  // its first call loads a library, which a signal's handler must not
    stack_t stack = {};
    stack.ss_sp = signal_stack, stack.ss_size = sizeof signal_stack;
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = report_crash, action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (int number : {SIGSEGV, SIGBUS, SIGFPE}) sigaction(number, &action, nullptr);
}

#ifdef __GLIBC__
// The limit is ours, so a program that runs into it is told why.
static void explain_limit(size_t size) {
    static std::atomic_flag has_said = ATOMIC_FLAG_INIT;
    rlimit memory;
    if (has_said.test_and_set() || getrlimit(RLIMIT_DATA, &memory)) return;
    fprintf(stderr, "kernellab: note: The host's code asked for %zu MB more, and got none. ", size / 1000000);
    fprintf(stderr, "On this machine the simulator allows it %zu MB.\n", size_t(memory.rlim_cur) / 1000000);
}
static void* remember(void* start, size_t size) {
    if (!start && size) explain_limit(size);
    with_block(start, [&](Block& block) { block = {start, start ? size : 0}; });
    return start;
}
static void* forget(void* start) {
    with_block(start, [&](Block& block) { block.start = block.start == start ? nullptr : block.start; });
    return start;
}
extern "C" {
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void*, size_t), __libc_free(void*);
void* malloc(size_t size) { return remember(__libc_malloc(size), size); }
void* calloc(size_t count, size_t size) { return remember(__libc_calloc(count, size), count * size); }
void* realloc(void* old, size_t size) { return remember(__libc_realloc(forget(old), size), size); }
void free(void* start) { __libc_free(forget(start)); }
}
#endif
