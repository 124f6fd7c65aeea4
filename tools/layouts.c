/* Prints, as JSON, where one CPython keeps what the reader needs. tools/layouts.py builds it. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#define MINOR PY_MINOR_VERSION
#if MINOR >= 11
#include "internal/pycore_runtime.h"
#include "internal/pycore_dict.h"
#include "internal/pycore_frame.h"
#endif
#if MINOR >= 14
#include "internal/pycore_interpframe_structs.h"
#endif
#if MINOR >= 11
typedef _PyInterpreterFrame Frame;
#else
typedef PyFrameObject Frame;
#endif

#define NUMBER(name, value) printf("\"%s\": %ld,", #name, (long)(value))
#define FIELD(name, type, field) NUMBER(name, offsetof(type, field))

int main(void) {
    printf("{");
    FIELD(type, PyObject, ob_type);
    FIELD(dict_keys, PyDictObject, ma_keys);
    FIELD(dict_values, PyDictObject, ma_values);
    FIELD(tuple_items, PyTupleObject, ob_item);
    FIELD(set_table, PySetObject, table);
    FIELD(bytes_text, PyBytesObject, ob_sval);
    FIELD(str_state, PyASCIIObject, state);
    NUMBER(str_ascii_text, sizeof(PyASCIIObject));
    NUMBER(str_wide_text, sizeof(PyCompactUnicodeObject));
    PyASCIIObject text = {0};
    text.state.kind = 1;
    NUMBER(str_kind_shift, __builtin_ctz(*(unsigned *)&text.state));
    FIELD(type_shared_keys, PyHeapTypeObject, ht_cached_keys);
    FIELD(function_code, PyFunctionObject, func_code);
    FIELD(function_defaults, PyFunctionObject, func_defaults);
    FIELD(function_closure, PyFunctionObject, func_closure);
    FIELD(code_name, PyCodeObject, co_name);
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
    FIELD(code_stack_size, PyCodeObject, co_stacksize);
    FIELD(code_constants, PyCodeObject, co_consts);
    FIELD(code_names, PyCodeObject, co_names);
    FIELD(frame_globals, Frame, f_globals);
    FIELD(frame_locals, Frame, f_locals);
#if MINOR >= 10
    FIELD(code_lines, PyCodeObject, co_linetable);
#else
    FIELD(code_lines, PyCodeObject, co_lnotab);
#endif
#if MINOR >= 11
    FIELD(code_variables, PyCodeObject, co_localsplusnames);
    FIELD(code_instructions, PyCodeObject, co_code_adaptive);
    FIELD(frame_back, Frame, previous);
    FIELD(frame_variables, Frame, localsplus);
    FIELD(frame_object_data, PyFrameObject, _f_frame_data);
    FIELD(generator_frame, PyGenObject, gi_iframe);
    FIELD(generator_state, PyGenObject, gi_frame_state);
    NUMBER(generator_finished, FRAME_CLEARED);
    FIELD(keys_entry_count, PyDictKeysObject, dk_nentries);
    FIELD(keys_indices, PyDictKeysObject, dk_indices);
#else
    FIELD(code_variables, PyCodeObject, co_varnames);
    FIELD(code_instructions, PyCodeObject, co_code);
    FIELD(frame_back, Frame, f_back);
    FIELD(frame_variables, Frame, f_localsplus);
    FIELD(generator_frame, PyGenObject, gi_frame);
    NUMBER(keys_entry_count, 32); /* Their header is not installed. */
    NUMBER(keys_indices, 40);
#endif
#if MINOR >= 13
    FIELD(thread_frame, PyThreadState, current_frame);
    FIELD(frame_code, Frame, f_executable);
    FIELD(frame_place, Frame, instr_ptr);
    FIELD(values_items, PyDictValues, values);
#elif MINOR >= 11
    FIELD(thread_frame, PyThreadState, cframe);
    FIELD(cframe_frame, _PyCFrame, current_frame);
    FIELD(frame_code, Frame, f_code);
    FIELD(frame_place, Frame, prev_instr);
#else
    FIELD(thread_frame, PyThreadState, frame);
    FIELD(frame_code, Frame, f_code);
    FIELD(frame_place, Frame, f_lasti);
#endif
#if MINOR >= 14 && defined(Py_GIL_DISABLED)
    FIELD(code_copies, PyCodeObject, co_tlbc);
    FIELD(frame_copy, Frame, tlbc_index);
#endif
    printf("\"minor\": %d}\n", MINOR);
}
