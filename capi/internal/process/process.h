#include <fenv.h>
#include <stdbool.h>

void process_enter(fenv_t *saved);
void move_handlers_at_times(void);
void report_signals(bool on);
