#include "userspace/run/desk_door.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "userspace/base/file.h"
#include "userspace/base/json.h"
#include "userspace/base/unix_peer.h"
#include "userspace/base/unix_socket.h"
#include "userspace/ipc/desk_calls.h"

#define MAX_CALLERS 16 /* that have yet to make their call */
#define LISTENER MAX_CALLERS

struct desk_door {
    struct desk *desk;
    struct buffer path; /* empty until the socket is there */
    int news;
    int listener;
    int callers[MAX_CALLERS];
    size_t next_seat;
};

static int open_folder(const char *path, struct diag *diag)
{
    struct stat status;

    if (mkdir(path, S_IRWXU) < 0 && errno != EEXIST)
        return diag_errno(diag, "cannot make %s", path);

    AUTO_FD int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 || fstat(folder, &status) < 0 || flock(folder, LOCK_EX) < 0)
        return diag_errno(diag, "cannot open %s", path);
    if (!file_is_roots_alone(&status))
        return diag_fail(diag, -EPERM, "%s is open to others than root; remove it", path);
    return MOVE_FD(folder);
}

/* The folder's lock keeps it from finding a socket that is bound and does not listen yet. */
static void clear_dead_sockets(const char *path)
{
    AUTO(listing) DIR *listing = folder_list(open(path, O_DIRECTORY | O_CLOEXEC));

    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        AUTO_BUFFER struct buffer socket = BUFFER(PATH_MAX);

        buffer_format(&socket, "%s/%s", path, entry->d_name);
        AUTO_FD int probe =
            unix_socket_connect(buffer_string(&socket), SOCK_SEQPACKET | SOCK_NONBLOCK);
        if (probe == -ECONNREFUSED && entry->d_name[0] != '.')
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
}

static int watch(const struct desk_door *door, int fd, uint32_t seat)
{
    struct epoll_event readable = {EPOLLIN, {.u32 = seat}};

    return epoll_ctl(door->news, EPOLL_CTL_ADD, fd, &readable) < 0 ? -errno : 0;
}

static int listen_in(struct desk_door *door, const char *folder, const char *uid, struct diag *diag)
{
    buffer_format(&door->path, "%s/%s", folder, uid);
    door->listener = door->path.failed
                         ? -ENAMETOOLONG
                         : unix_socket_bind(door->path.data, SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (door->listener < 0)
        return diag_error(diag, door->listener, "cannot listen in %s", folder);

    door->news = epoll_create1(EPOLL_CLOEXEC);
    if (door->news < 0 || listen(door->listener, SOMAXCONN) < 0 ||
        watch(door, door->listener, LISTENER) < 0)
        return diag_errno(diag, "cannot listen in %s", folder);
    return 0;
}

int desk_door_open(struct desk *desk, const char *state_dir, const char *uid,
                   struct desk_door **out, struct diag *diag)
{
    AUTO_BUFFER struct buffer path = BUFFER(PATH_MAX);
    AUTO(desk_door) struct desk_door *door = malloc(sizeof(*door));
    if (!door)
        return diag_error(diag, -ENOMEM, "cannot listen for decisions");

    *door = (struct desk_door){desk, BUFFER(PATH_MAX), -1, -1};
    for (size_t i = 0; i < MAX_CALLERS; i++)
        door->callers[i] = -1;

    buffer_format(&path, "%s/" DESK_FOLDER, state_dir);
    AUTO_FD int locked = open_folder(buffer_string(&path), diag);
    if (locked < 0)
        return locked;

    clear_dead_sockets(path.data);
    int err = listen_in(door, path.data, uid, diag);
    if (err == 0)
        *out = MOVE(door);
    return err;
}

/* A fork of this process may share the socket, so closing it would not take it from the poller. */
static void dismiss(struct desk_door *door, size_t seat)
{
    if (door->callers[seat] >= 0)
        epoll_ctl(door->news, EPOLL_CTL_DEL, door->callers[seat], NULL);
    fd_close(&door->callers[seat]);
}

void desk_door_close(struct desk_door *door)
{
    for (size_t i = 0; i < MAX_CALLERS; i++)
        dismiss(door, i);
    if (door->listener >= 0)
        unlink(door->path.data);

    fd_close(&door->listener);
    fd_close(&door->news);
    buffer_free(&door->path);
    free(door);
}

int desk_door_news(const struct desk_door *door)
{
    return door->news;
}

static int carry_out(struct desk *desk, const struct message *call, json_t **out, struct diag *diag)
{
    static const struct author root = {"root", true};
    struct slice text = call->parts[DESK_PART_ARGUMENTS];
    json_auto_t *arguments = json_loadb(text.data ?: "", text.size, 0, NULL);
    AUTO_FREE char *id = slice_copy(call->parts[DESK_PART_ID]);
    struct desk_query query = {
        .state = json_string_value(json_object_get(arguments, "state")),
        .sandbox = json_string_value(json_object_get(arguments, "sandbox")),
        .limit = UINT64_MAX,
    };

    if (!id || !slice_equal(call->parts[DESK_PART_PROTOCOL], SLICE(DESK_PROTOCOL)))
        return diag_fail(diag, -EPROTO,
                         "the run is of another version; use the keyweir that it is");

    switch (call->type) {
    case DESK_LIST:
        return desk_list(desk, &root, &query, out, diag);
    case DESK_SHOW:
        return desk_show(desk, &root, id, out, diag);
    case DESK_APPROVE:
        return desk_approve(desk, &root, id, arguments, out, diag);
    case DESK_DENY:
        return desk_deny(desk, &root, id, arguments, out, diag);
    case DESK_LIST_GRANTS:
        return desk_list_grants(desk, query.sandbox, out, diag);
    case DESK_REVOKE:
        return desk_revoke(desk, &root, id, out, diag);
    default:
        return diag_fail(diag, -ENOSYS, "the run has no call %u", call->type);
    }
}

static void answer(struct desk_door *door, size_t seat)
{
    static struct message_storage storage;
    AUTO_MESSAGE struct message call = {0};
    struct diag diag = {"the run has no memory for its answer"};
    json_t *result = NULL;

    int err = message_receive(door->callers[seat], &call, &storage, MSG_DONTWAIT);
    if (err == -EAGAIN)
        return;

    err = err ?: carry_out(door->desk, &call, &result, &diag);
    AUTO_FREE char *text = json_text_new(result);
    AUTO_FD int file = text ? file_in_memory("answer", slice_of(text)) : -ENOMEM;
    struct message reply = {MESSAGE_REPLY, .number = err ?: (file < 0 ? file : 0),
                            .parts = {slice_of(file < 0 ? diag.text : NULL)}, .fd_count = file >= 0,
                            .fds = {file}};

    int ignored = message_send(door->callers[seat], &reply, MSG_DONTWAIT);
    (void)ignored;
    dismiss(door, seat);
}

static void admit(struct desk_door *door)
{
    AUTO_FD int fd = accept4(door->listener, NULL, NULL, SOCK_CLOEXEC);
    size_t seat = door->next_seat;
    struct unix_peer peer;

    AUTO_FD int process = unix_peer_open(fd, &peer);
    if (!peer.is_root || !unix_peer_is_alive(process))
        return;

    door->next_seat = (seat + 1) % MAX_CALLERS;
    dismiss(door, seat);
    if (watch(door, fd, (uint32_t)seat) == 0)
        door->callers[seat] = MOVE_FD(fd);
}

void desk_door_serve(struct desk_door *door)
{
    struct epoll_event ready;

    if (epoll_wait(door->news, &ready, 1, 0) != 1)
        return;

    if (ready.data.u32 == LISTENER)
        admit(door);
    else
        answer(door, ready.data.u32);
}
