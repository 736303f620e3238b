#include "run/launch.h"

#include "base/scope.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { EXIT_NOT_RUN = 127, SIGNAL_EXIT_BASE = 128, GRACE_MS = 10000 };

int process_open_fd(int pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

/* If the parent goes without a word, the command never runs. */
__attribute__((noreturn)) static void child_run(int barrier_fd, char *const *command)
{
    char go = 0;
    if (TEMP_FAILURE_RETRY(read(barrier_fd, &go, 1)) == 1) {
        execvp(command[0], command);
        int failure = errno;
        send(barrier_fd, &failure, sizeof failure, MSG_NOSIGNAL);
    }
    _exit(EXIT_NOT_RUN);
}

struct error *launch_hold(struct launch *launch, char *const *command)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(errno, "cannot start %s", command[0]);
    OWNED(close) int ours = ends[0];
    OWNED(close) int theirs = ends[1];
    int pid = fork();
    if (pid < 0)
        return error_system(errno, "cannot start %s", command[0]);
    if (pid == 0) {
        close(ours);
        child_run(theirs, command);
    }
    *launch = (struct launch){pid, command[0], process_open_fd(pid), take_fd(&ours)};
    return launch->pid_fd < 0 ? error_system(errno, "cannot watch %s", command[0]) : NULL;
}

struct error *launch_release(struct launch *launch)
{
    OWNED(close) int barrier_fd = take_fd(&launch->barrier_fd);
    int failure = 0;
    /* A successful exec closes the other end. */
    if (send(barrier_fd, "", 1, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(read(barrier_fd, &failure, sizeof failure)) < 0)
        failure = errno;
    return failure ? error_system(failure, "cannot run %s", launch->name) : NULL;
}

static void launch_reap(struct launch *launch, int flags)
{
    int status = 0;
    /* This fails where the host program ignores SIGCHLD; the command has ended all the same. */
    if (TEMP_FAILURE_RETRY(waitpid(launch->pid, &status, flags)) == 0)
        return;
    launch->ended = true;
    launch->exit_status =
        WIFSIGNALED(status) ? SIGNAL_EXIT_BASE + WTERMSIG(status) : WEXITSTATUS(status);
    close_owned(&launch->pid_fd);
}

bool launch_wait(struct launch *launch, int timeout_ms)
{
    if (launch->pid && !launch->ended) {
        poll(&(struct pollfd){.fd = launch->pid_fd, .events = POLLIN}, 1, timeout_ms);
        launch_reap(launch, WNOHANG);
    }
    return !launch->pid || launch->ended;
}

void launch_end(struct launch *launch)
{
    bool held = launch->pid && launch->barrier_fd >= 0;
    if (held)
        close(take_fd(&launch->barrier_fd));
    if (launch_wait(launch, 0))
        return;
    if (!held) {
        kill(launch->pid, SIGTERM);
        kill(launch->pid, SIGCONT);
    }
    if (held || !launch_wait(launch, GRACE_MS)) {
        kill(launch->pid, SIGKILL);
        launch_reap(launch, 0);
    }
    launch->exit_status = 0;
}
