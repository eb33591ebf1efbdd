// The dynamics of Gymnasium's classic-control tasks. The results are Gymnasium's bit for bit, which fixes the order and
// the precision of every operation: NumPy keeps a float32 action in float32 until it meets a float64 state.
//
// A task's fields are its constants, in the order of classic_control.py. Its `step` changes the state in place.

#include <algorithm>
#include <cmath>
#include <cstdint>

using std::clamp;
constexpr double PI = 3.141592653589793;

struct Outcome {
  double reward;
  bool terminated;
};

static double squared(double x) { return pow(x, 2); }  // it rounds differently from x * x at times

template <class... T> static void observe(float* observation, T... values) { ((*observation++ = values), ...); }

// Barto, Sutton and Anderson (1983), with Euler's method.
struct CartPole {
  double gravity, pole_mass, mass, length, lever, force, tau, x_limit, angle_limit, rewards_only_falls;

  Outcome step(double* s, int64_t action, float* observation) const {
    const double c = cos(s[2]), sine = sin(s[2]);
    const double push = ((action ? force : -force) + lever * (s[3] * s[3]) * sine) / mass;
    const double turning = (gravity * sine - c * push) / (length * (4.0 / 3 - pole_mass * (c * c) / mass));
    const double rates[] = {s[1], push - lever * turning * c / mass, s[3], turning};
    for (int i = 0; i < 4; i++) observation[i] = s[i] += tau * rates[i];
    const bool fell = fabs(s[0]) > x_limit || fabs(s[2]) > angle_limit;
    return {rewards_only_falls ? 0.0 - fell : 1.0, fell};
  }
};

struct Pendulum {
  double g, mass, length, dt, max_speed;

  Outcome step(double* s, float torque, float* observation) const {
    const double turned = fmod(s[0] + PI, 2 * PI), from_upright = (turned < 0 ? turned + 2 * PI : turned) - PI;
    const double cost = squared(from_upright) + 0.1 * squared(s[1]) + 0.001f * powf(torque, 2);
    const double acceleration = 3 * g / (2 * length) * sin(s[0]) + float(3 / (mass * squared(length))) * torque;
    s[1] = clamp(s[1] + acceleration * dt, -max_speed, max_speed);
    s[0] += s[1] * dt;
    observe(observation, cos(s[0]), sin(s[0]), s[1]);
    return {-cost, false};
  }
};

// Moore (1990).
struct Car {
  double max_speed, min_position, max_position, goal_position, goal_velocity;

  // Returns whether it has arrived.
  template <class T> bool drive(double* s, T acceleration) const {
    T speed = clamp<T>(T(s[1]) + acceleration, -max_speed, max_speed);
    const T position = clamp<T>(T(s[0]) + speed, min_position, max_position);
    if (position == T(min_position) && speed < 0) speed = 0;
    s[0] = position, s[1] = speed;
    return position >= T(goal_position) && speed >= T(goal_velocity);
  }
};

struct MountainCar : Car {
  double force, gravity;

  Outcome step(double* s, int64_t action, float* observation) const {
    const bool arrived = drive(s, (action - 1) * force - cos(3 * s[0]) * gravity);
    observe(observation, s[0], s[1]);
    return {-1, arrived};
  }
};

// An episode's first step is taken in double precision, and the others in single.
struct ContinuousMountainCar : Car {
  double power;

  Outcome step(double* s, float force, float* observation) const {
    const bool first = s[0] != float(s[0]);
    const float acceleration = force * float(power) - float(0.0025 * cos(first ? 3 * s[0] : double(3 * float(s[0]))));
    const bool arrived = first ? drive<double>(s, acceleration) : drive<float>(s, acceleration);
    for (int i = 0; i < 2; i++) s[i] = observation[i] = s[i];
    return {100.0 * arrived - squared(force) * 0.1, arrived};
  }
};

// Sutton and Barto (1998), "Reinforcement Learning: An Introduction", section 11.3.
struct Acrobot {
  double mass1, mass2, length, centre1, centre2, inertia, max_speed1, max_speed2, dt, torques[3];

  void rates(const double* s, double torque, double* out) const {
    const double g = 9.8, c = cos(s[1]), sine = sin(s[1]), coupling = mass2 * length * centre2;
    const double reach = squared(length) + squared(centre2) + 2 * length * centre2 * c;
    const double d1 = mass1 * squared(centre1) + mass2 * reach + inertia + inertia;
    const double d2 = mass2 * (squared(centre2) + length * centre2 * c) + inertia;
    const double phi2 = mass2 * centre2 * g * cos(s[0] + s[1] - PI / 2);
    const double turning = -coupling * squared(s[3]) * sine - 2 * coupling * s[3] * s[2] * sine;
    const double phi1 = turning + (mass1 * centre1 + mass2 * length) * g * cos(s[0] - PI / 2) + phi2;
    const double drive = torque + d2 / d1 * phi1 - coupling * squared(s[2]) * sine - phi2;
    out[3] = drive / (mass2 * squared(centre2) + inertia - squared(d2) / d1);
    out[0] = s[2], out[1] = s[3], out[2] = -(d2 * out[3] + phi1) / d1;
  }

  // One step of the fourth-order Runge-Kutta method.
  Outcome step(double* s, int64_t action, float* observation) const {
    double k[4][4], ahead[4];
    rates(s, torques[action], k[0]);
    for (int stage = 1; stage < 4; stage++) {
      for (int i = 0; i < 4; i++) ahead[i] = s[i] + (stage < 3 ? dt / 2 : dt) * k[stage - 1][i];
      rates(ahead, torques[action], k[stage]);
    }
    for (int i = 0; i < 4; i++) s[i] += dt / 6 * (k[0][i] + 2 * k[1][i] + 2 * k[2][i] + k[3][i]);
    for (int i = 0; i < 2; i++)
      while (fabs(s[i]) > PI) s[i] -= copysign(2 * PI, s[i]);
    s[2] = clamp(s[2], -max_speed1, max_speed1), s[3] = clamp(s[3], -max_speed2, max_speed2);
    observe(observation, cos(s[0]), sin(s[0]), cos(s[1]), sin(s[1]), s[2], s[3]);
    const bool raised = -cos(s[0]) - cos(s[1] + s[0]) > 1;
    return {raised - 1.0, raised};
  }
};

struct Batch {
  const void *constants, *action;
  double* state;
  float* observation;
  double* reward;
  bool* terminated;
  int64_t count, state_size, observation_size, choices;  // there are no choices if the action is continuous
};

// Returns how many episodes have ended, or -1 without a step if an action is illegal.
template <class Task, class Action> static int step(const Batch& batch) {
  const Task& task = *static_cast<const Task*>(batch.constants);
  const Action* action = static_cast<const Action*>(batch.action);
  for (int64_t i = 0; batch.choices && i < batch.count; i++)
    if (action[i] < 0 || action[i] >= batch.choices) return -1;
  int ended = 0;
  for (int64_t i = 0; i < batch.count; i++) {
    float* observation = batch.observation + i * batch.observation_size;
    const Outcome outcome = task.step(batch.state + i * batch.state_size, action[i], observation);
    batch.reward[i] = outcome.reward;
    ended += batch.terminated[i] = outcome.terminated;
  }
  return ended;
}

extern "C" {
int cart_pole(const Batch* batch) { return step<CartPole, int64_t>(*batch); }
int pendulum(const Batch* batch) { return step<Pendulum, float>(*batch); }
int mountain_car(const Batch* batch) { return step<MountainCar, int64_t>(*batch); }
int continuous_mountain_car(const Batch* batch) { return step<ContinuousMountainCar, float>(*batch); }
int acrobot(const Batch* batch) { return step<Acrobot, int64_t>(*batch); }
}
