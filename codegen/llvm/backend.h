/* What the PTX and CPU emitters keep between calls: LLVM's target machines, each made when it is first needed.
 * This header and the emitters' own need none of LLVM's. */
#pragma once

typedef struct Backend Backend;

typedef enum {
    FORM_CODE, // PTX text, or an object file.
    FORM_LLVM, // The optimised LLVM IR, as text.
} Form;

Backend *backend_create(void);
void backend_destroy(Backend *backend);
