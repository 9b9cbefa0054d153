// The MPI calls that Weir makes. Each function first checks that MPI may be
// called, and returns its results by value, so that Go allocates nothing.

#include <mpi.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

// Codes beside MPI's own, which are not negative.
enum { WEIR_FINALIZED = -1, WEIR_WRONG_THREAD = -2, WEIR_NO_COMM = -3, WEIR_INTERCOMM = -4 };

typedef struct {
	int code;
	const char *call; // the MPI function that failed
	int flag;         // running, done or found
	int level, rank, size, count;
	MPI_Request request;
	MPI_Message message;
} weir_result;

// A duplicate, and what making it needs. It lives in C's heap, since MPI writes to
// it after MPI_Comm_idup has returned.
typedef struct {
	MPI_Comm comm, parent;
	MPI_Errhandler parent_handler;
} weir_duplicate;

// Whether only the main thread may call MPI.
static int weir_funneled;

#define TRY(f, ...) \
	if ((r.code = f(__VA_ARGS__)) != MPI_SUCCESS) { r.call = #f; return r; }

static int weir_allowed(void) {
	int finalized = 0, main_thread = 1;
	MPI_Finalized(&finalized);
	if (finalized) return WEIR_FINALIZED;
	if (weir_funneled) MPI_Is_thread_main(&main_thread);
	return main_thread ? MPI_SUCCESS : WEIR_WRONG_THREAD;
}

#define BEGIN \
	weir_result r = {0}; \
	if ((r.code = weir_allowed()) != MPI_SUCCESS) return r;

// Sets flag if MPI is running, and then level.
static weir_result weir_query(void) {
	BEGIN
	TRY(MPI_Initialized, &r.flag)
	if (!r.flag) return r;
	TRY(MPI_Query_thread, &r.level)
	weir_funneled = r.level < MPI_THREAD_SERIALIZED;
	return r;
}

static weir_result weir_check(void) {
	BEGIN
	return r;
}

static weir_result weir_init(int level) {
	BEGIN
	TRY(MPI_Init_thread, NULL, NULL, level, &r.level)
	return weir_query();
}

static weir_result weir_finalize(void) {
	BEGIN
	r.code = MPI_Finalize();
	r.call = "MPI_Finalize";
	return r;
}

static weir_result weir_processor_name(char *out, int room) {
	char name[MPI_MAX_PROCESSOR_NAME];
	BEGIN
	TRY(MPI_Get_processor_name, name, &r.count)
	memcpy(out, name, r.count < room ? r.count : room);
	return r;
}

// May be called at any time.
static void weir_library(char *version) {
	int length;
	MPI_Get_library_version(version, &length);
}

// Has errors on c returned, until weir_restore.
static int weir_return_errors(MPI_Comm c, MPI_Errhandler *old) {
	int code = MPI_Comm_get_errhandler(c, old);
	return code != MPI_SUCCESS ? code : MPI_Comm_set_errhandler(c, MPI_ERRORS_RETURN);
}

static void weir_restore(MPI_Comm c, MPI_Errhandler *old) {
	MPI_Comm_set_errhandler(c, *old);
	MPI_Errhandler_free(old);
}

// Finds the communicator to duplicate, and sets rank and size.
static weir_result weir_find(weir_duplicate *d, int world, MPI_Fint handle) {
	MPI_Errhandler old;
	int inter = 0;
	BEGIN
	d->parent = world ? MPI_COMM_WORLD : MPI_Comm_f2c(handle);
	// A bad handle is raised on the handler of the world, or from MPI 4 on of self,
	// which by default ends the job.
	MPI_Comm raised_on = MPI_VERSION < 4 ? MPI_COMM_WORLD : MPI_COMM_SELF;
	TRY(weir_return_errors, raised_on, &old)
	int code = MPI_Comm_test_inter(d->parent, &inter);
	weir_restore(raised_on, &old);
	if (code != MPI_SUCCESS || inter) {
		r.code = inter ? WEIR_INTERCOMM : WEIR_NO_COMM;
		return r;
	}
	TRY(MPI_Comm_rank, d->parent, &r.rank)
	TRY(MPI_Comm_size, d->parent, &r.size)
	return r;
}

// Sets request. The duplicate inherits the handler that its parent has at this moment.
static weir_result weir_start_duplicate(weir_duplicate *d) {
	BEGIN
	TRY(weir_return_errors, d->parent, &d->parent_handler)
	r.code = MPI_Comm_idup(d->parent, &d->comm, &r.request);
	r.call = "MPI_Comm_idup";
	if (r.code != MPI_SUCCESS) weir_restore(d->parent, &d->parent_handler);
	return r;
}

static weir_result weir_end_duplicate(weir_duplicate *d, int made) {
	BEGIN
	weir_restore(d->parent, &d->parent_handler);
	if (made) TRY(MPI_Comm_set_errhandler, d->comm, MPI_ERRORS_RETURN)
	return r;
}

static weir_result weir_free(weir_duplicate *d) {
	BEGIN
	TRY(MPI_Comm_free, &d->comm)
	return r;
}

// Sets flag if the request is done.
static weir_result weir_test(MPI_Request request) {
	BEGIN
	TRY(MPI_Test, &request, &r.flag, MPI_STATUS_IGNORE)
	return r;
}

// Sets flag if the send is done, and otherwise request.
static weir_result weir_send(weir_duplicate *d, int to, void *data, int count) {
	BEGIN
	TRY(MPI_Isend, data, count, MPI_BYTE, to, 0, d->comm, &r.request)
	TRY(MPI_Test, &r.request, &r.flag, MPI_STATUS_IGNORE)
	return r;
}

// Sets flag if a message has come, and then message, rank and count.
static weir_result weir_probe(weir_duplicate *d) {
	MPI_Status status;
	BEGIN
	TRY(MPI_Improbe, MPI_ANY_SOURCE, 0, d->comm, &r.flag, &r.message, &status)
	if (!r.flag) return r;
	r.rank = status.MPI_SOURCE;
	TRY(MPI_Get_count, &status, MPI_BYTE, &r.count)
	return r;
}

// Sets flag if the receive is done, and otherwise request.
static weir_result weir_receive(MPI_Message message, void *data, int count) {
	BEGIN
	TRY(MPI_Imrecv, data, count, MPI_BYTE, &message, &r.request)
	TRY(MPI_Test, &r.request, &r.flag, MPI_STATUS_IGNORE)
	return r;
}
